"""The pillar layer's permittivity on the harmonics, by Li's rules and closed-form integrals.

Everything is batched over cells of one class. Lengths are in periods.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from metalith_core.library import Stack
from metalith_optics.solver.harmonics import Harmonics


@dataclass(frozen=True)
class Layer:
    """One symmetry block of some cells. The matrices are symmetric, and real unless the pillars absorb."""

    harmonics: Harmonics
    height: float
    substrate_permittivity: float
    largest_index: float  # of refraction
    lateral: Tensor  # (cell, vector, vector): permittivity on Ex and Ey
    normal: Tensor  # (cell, scalar, scalar): on Ez
    wafer: float | None = None  # the substrate's thickness, with air under it; None is a half-space

    def half_spaces(self, k: Tensor) -> Tensor:
        """`Harmonics.admittance` of what lies above and below, (..., 2, vector)."""
        air, below = (self.harmonics.admittance(eps, k) for eps in (1.0, self.substrate_permittivity))
        if self.wafer is not None:
            round_trip = torch.exp(2j * self.wafer * self.harmonics.kz(self.substrate_permittivity, k))
            echo = (below - air) / (below + air) * round_trip
            below = below * (1 - echo) / (1 + echo)
        return torch.stack([air, below], dim=-2)

    def drive(self, k: Tensor) -> Tensor:
        """Half the field that a wave of unit power would make on the bottom face, were it a magnetic wall."""
        index = self.substrate_permittivity**0.5
        if self.wafer is None:
            return torch.full_like(k, index**-0.5)
        return 1 / (torch.cos(index * k * self.wafer) - 1j * index * torch.sin(index * k * self.wafer))


def _overlap(order: int, center: Tensor, width: Tensor) -> Tensor:
    """The integral of each pair of harmonics over intervals (...), as (..., 2 order + 1, 2 order + 1)."""
    n = torch.arange(-2 * order, 2 * order + 1, device=width.device)
    width, center = width[..., None], center[..., None]
    fourier = width * torch.sinc(n * width) * torch.exp(2j * math.pi * n * center)
    m = torch.arange(-order, order + 1, device=width.device)
    # Harmonic m is the real part of amplitude[m] exp(2πi |m| x).
    amplitude = torch.where(m < 0, -1j, 1) * torch.where(m == 0, 1, torch.tensor(2.0).to(width).sqrt())
    row = m.abs()[:, None]
    summed = amplitude[:, None] * amplitude * fourier[..., 2 * order + row + row.T]
    differenced = amplitude[:, None] * amplitude.conj() * fourier[..., 2 * order + row - row.T]
    return (summed + differenced).real / 2


def _inverse_rule(order: int, centers: Tensor, sizes: Tensor, permittivity: complex) -> tuple[Tensor, Tensor]:
    """Permittivity - 1 for the field along axis 0, as a sum over strips of (along, across) products."""
    low, high = centers[:, 1] - sizes[..., 1] / 2, centers[:, 1] + sizes[..., 1] / 2
    edges = torch.cat([low, high], dim=1).sort().values
    middle = (edges[:, 1:] + edges[:, :-1]) / 2
    crossed = (middle[..., None] > low[:, None]) & (middle[..., None] < high[:, None])
    filled = torch.einsum("csp,cpij->csij", crossed.to(sizes), _overlap(order, centers[:, 0], sizes[..., 0]))
    one = torch.eye(2 * order + 1).to(sizes)
    return torch.linalg.inv(one + (1 / permittivity - 1) * filled) - one, _overlap(
        order, middle, edges.diff()
    )


def layers(
    blocks: tuple[Harmonics, ...],
    centers: Tensor,
    sizes: Tensor,
    stack: Stack,
    period_um: float,
    single: bool,
) -> list[Layer]:
    """`centers` (pillar, 2) and `sizes` (cell, pillar, 2) are float64; the result is float32 if `single`."""
    order, loss = blocks[0].order, stack.pillar_loss_tangent
    permittivity = stack.pillar_permittivity * (1 + 1j * loss if loss else 1)
    real = torch.float32 if single else torch.float64
    dtype = real.to_complex() if loss else real
    count = 2 * order + 1

    def products(along_x: Tensor, along_y: Tensor) -> Tensor:
        return (along_x.flatten(2).mT.to(dtype) @ along_y.flatten(2).to(dtype)).flatten(1)

    def pick(table: Tensor, harmonic: np.ndarray) -> Tensor:
        a, b = torch.as_tensor(harmonic + order, device=table.device)
        entry = a * count**2 + b
        return table.index_select(1, (entry[:, None] * count + entry).flatten()).unflatten(
            1, (len(a), len(a))
        )

    xx = products(*_inverse_rule(order, centers, sizes, permittivity))
    yy = products(*_inverse_rule(order, centers.flip(-1), sizes.flip(-1), permittivity)[::-1])
    zz = (permittivity - 1) * products(*(_overlap(order, centers[:, i], sizes[..., i]) for i in (0, 1)))
    result, index = [], abs(permittivity) ** 0.5
    for block in blocks:
        weight = torch.as_tensor(block.weight, dtype=real, device=sizes.device)
        lateral = pick(xx, block.component[0]).mul_(weight[0].outer(weight[0]))
        lateral.addcmul_(pick(yy, block.component[1]), weight[1].outer(weight[1]))
        normal = pick(zz, block.scalar)
        for matrix in (lateral, normal):
            matrix.diagonal(dim1=1, dim2=2).add_(1)
        result.append(
            Layer(block, stack.height_um / period_um, stack.substrate_permittivity, index, lateral, normal)
        )
    return result
