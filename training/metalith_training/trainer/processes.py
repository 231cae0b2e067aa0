"""The processes of a run: one, or as many as `torchrun` started."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import torch
import torch.distributed as distributed
from torch import Tensor, nn


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Without hardware for it, bfloat16 is emulated at many times the cost of float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    def share(self, network: nn.Module) -> None:
        """Gives every process the first one's weights."""
        if self.size > 1:
            for tensor in network.state_dict().values():
                distributed.broadcast(tensor, 0)

    def average(self, parameters: list[nn.Parameter], loss: Tensor, stop: bool) -> tuple[Tensor, bool]:
        """Averages gradients and loss in one exchange, and agrees on whether to stop.

        A task may call any method of its network, which DistributedDataParallel would not see.
        """
        if self.size == 1:
            return loss, stop
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        flat = torch.cat([*(each.flatten() for each in gradients), loss[None], loss.new_tensor([stop])])
        distributed.all_reduce(flat)
        flat /= self.size
        for parameter, part in zip(parameters, flat[:-2].split([p.numel() for p in parameters]), strict=True):
            parameter.grad = torch.empty_like(parameter).copy_(part.view(parameter.shape))
        return flat[-2], bool(flat[-1])

    def first_ones(self, value: float) -> float:
        if self.size == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64, device=self.device)
        distributed.broadcast(shared, 0)
        return float(shared)


@contextmanager
def join_team() -> Iterator[Team]:
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Team(device)
        return
    # The group stays up for a next stage: starting it twice under one torchrun can hang.
    if not distributed.is_initialized():
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(distributed.destroy_process_group)
    yield Team(device, distributed.get_rank(), distributed.get_world_size())
    distributed.barrier()  # so that every process finds the files that the first one wrote
