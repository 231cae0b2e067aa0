"""The frozen network as the loop uses it, and gradient steps through it on cells' sizes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from metalith.problem import Problem
from metalith_optics.merit import intensity
from metalith_training.spectrum.networks import SpectrumNetwork

BATCH = 512  # cells; on a CPU, larger batches fall out of the cache
# Scaling a cell is the same as moving the frequency, so t a little to either side shows how it takes size
# errors, at no cost. It also shows sharp resonances, where the network is least right.
DETUNING = 0.015


@dataclass(frozen=True)
class Response:
    t: Tensor  # (N, polarisation, frequency), no larger than 1
    fragility: Tensor  # (N, polarisation, frequency): the mean square change of t under detuning


class Surrogate:
    def __init__(self, network: SpectrumNetwork, problem: Problem, device: torch.device) -> None:
        band, self.process, self.channels = problem.library.band, problem.process, problem.channels
        detuned = np.outer([1, 1 - DETUNING, 1 + DETUNING], self.channels.frequency_thz)
        self.predict = network.to(device).at(detuned.clip(band.start_thz, band.stop_thz).ravel())
        self.device, self.batch = device, BATCH if device.type == "cpu" else 64 * BATCH
        self.limits_um = self.tensor(self.process.limits_um)
        self.one_hot = torch.eye(len(problem.library.classes), device=device)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(
            array, dtype=torch.float32 if array.dtype.kind == "f" else None, device=self.device
        )

    def respond(self, class_index: Tensor, sizes_um: Tensor) -> Response:
        cells = torch.cat([self.one_hot[class_index], sizes_um], dim=1)
        t = torch.cat([self.predict(batch) for batch in cells.split(self.batch)]).unflatten(2, (3, -1))
        # No passive cell transmits more than it is given, so such a prediction must not pay.
        t = t * intensity(t).clamp(min=1).rsqrt()
        return Response(t[:, :, 0], intensity(t[:, :, 1:] - t[:, :, :1]).mean(dim=2))

    def sizes_um(self, class_index: Tensor, shares: Tensor) -> Tensor:
        """Sizes from how far along its allowed range each lies."""
        low, high = self.limits_um[:, class_index]
        return low + shares * (high - low)

    def shares(self, class_index: Tensor, sizes_um: Tensor) -> Tensor:
        low, high = self.limits_um[:, class_index]
        return (sizes_um - low) / (high - low).clamp(min=1e-12)

    def descend(
        self, class_index: Tensor, shares: Tensor, cost: Callable[[Response, slice], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Each cell's cost (N,), and its gradient by `shares`. `cost` is told which rows it is given."""
        costs, gradients = [], []
        for start in range(0, len(shares), self.batch):
            rows = slice(start, start + self.batch)
            part = shares[rows].detach().requires_grad_()
            each = cost(self.respond(class_index[rows], self.sizes_um(class_index[rows], part)), rows)
            costs.append(each.detach())
            gradients.append(torch.autograd.grad(each.sum(), part)[0])
        return torch.cat(costs), torch.cat(gradients)
