"""AdamW, and Muon: momentum whose every matrix is made orthogonal before it is applied."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from metalith_training.trainer.processes import has_bfloat16
from metalith_training.trainer.recipe import Recipe

MOMENTUM = 0.95
SMALLEST_HIDDEN_SIDE = 16


def as_matrices(tensor: Tensor) -> Tensor:
    """[matrices, rows, columns]: three axes are a stack of matrices, four are one convolution."""
    return tensor if tensor.ndim == 3 else tensor.reshape(1, len(tensor), -1)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Brings each matrix's singular values near 1, by five quintic Newton-Schulz steps."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True).clamp(min=1e-12)
    if has_bfloat16(x.device):
        x = x.bfloat16()
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return (x.mT if tall else x).to(matrices.dtype)


class Muon(torch.optim.Optimizer):
    """Unlike `torch.optim.Muon`, takes convolutions and stacks, and does equal shapes in one product."""

    def __init__(self, parameters: Iterable[nn.Parameter], weight_decay: float) -> None:
        by_shape = defaultdict(list)
        for parameter in parameters:
            by_shape[parameter.shape].append(parameter)
        super().__init__([{"params": same} for same in by_shape.values()], {"lr": 0.0})
        self.weight_decay = weight_decay

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if not (used := [parameter for parameter in group["params"] if parameter.grad is not None]):
                continue
            for parameter in used:
                if not self.state[parameter]:
                    self.state[parameter]["momentum"] = torch.zeros_like(parameter)
            gradients = [parameter.grad for parameter in used]
            momenta = [self.state[parameter]["momentum"] for parameter in used]
            torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
            torch._foreach_lerp_(gradients, momenta, MOMENTUM)  # Nesterov's look-ahead
            updates = orthogonalise(torch.cat([as_matrices(gradient) for gradient in gradients]))
            if self.weight_decay:
                torch._foreach_mul_(used, 1 - group["lr"] * self.weight_decay)
            like_adam = 0.2 * max(updates.shape[1:]) ** 0.5  # the root mean square of an Adam update
            shaped = updates.reshape(len(used), *used[0].shape).unbind()
            torch._foreach_add_(used, shaped, alpha=-group["lr"] * like_adam)


def hidden_matrices(network: nn.Module) -> list[nn.Parameter]:
    """What the network's own `hidden_matrices()` gives, or else every weight that is not narrow."""
    if callable(own := getattr(network, "hidden_matrices", None)):
        return list(own())
    return [
        parameter
        for parameter in network.parameters()
        if parameter.ndim >= 2 and min(as_matrices(parameter).shape[1:]) >= SMALLEST_HIDDEN_SIDE
    ]


def make_optimisers(network: nn.Module, recipe: Recipe) -> list[torch.optim.Optimizer]:
    hidden = hidden_matrices(network) if recipe.optimiser == "muon" else []
    taken = set(hidden)
    rest = [parameter for parameter in network.parameters() if parameter not in taken]
    groups = [
        {"params": [p for p in rest if p.ndim >= 2], "weight_decay": recipe.weight_decay},
        {"params": [p for p in rest if p.ndim < 2], "weight_decay": 0.0},
    ]
    betas = (0.9, 0.99 if hidden else 0.999)
    adam = torch.optim.AdamW(groups, betas=betas, eps=1e-10 if hidden else 1e-8, fused=True)
    return [adam, Muon(hidden, recipe.weight_decay)] if hidden else [adam]
