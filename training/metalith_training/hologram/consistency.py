"""The optical chain as a layer: how a guessed image should change to make the given field.

Image to complex field is linear, and commutes with both mirrors of the grid. It therefore splits
into four blocks, each of low rank since free space passes little fine detail. At 28 × 28 and 15 GHz
this takes a tenth of the arithmetic and the bytes of the dense matrix.
"""

import numpy as np
import torch
from torch import Tensor, nn

from metalith_optics.hologram_chain import Chain
from metalith_optics.parities import PARITIES, parity_blocks, quarters

SMALLEST_MODE = 5e-3  # of the strongest
SMALLEST_CELL_MODE = 3e-2  # these carry a correction, which needs fewer digits


def _blocks(chain: Chain) -> np.ndarray:
    """The whole chain, as (parity, real then imaginary field, image)."""
    h = parity_blocks(chain.matrix, chain.size)
    whole = h @ h.conj()
    return np.concatenate([whole.real, whole.imag], axis=1)


def _half_blocks(chain: Chain) -> np.ndarray:
    """v to H conj(v), on real then imaginary parts. It is symmetric, and done twice it is the chain."""
    h = parity_blocks(chain.matrix, chain.size)
    return np.block([[h.real, h.imag], [h.imag, -h.real]])


def _store(module: nn.Module, **arrays: np.ndarray) -> None:
    """With the weights, since another machine's factorisation may choose other signs and orders."""
    for name, array in arrays.items():
        module.register_buffer(name, torch.tensor(array, dtype=torch.float32).contiguous())


def count_modes(chain: Chain) -> int:
    """How many modes of each parity reach the field."""
    strengths = np.linalg.svd(_blocks(chain), compute_uv=False)
    return int((strengths > SMALLEST_MODE * strengths.max()).sum(axis=1).max())


def count_cell_modes(chain: Chain) -> int:
    """How many real modes of each parity pass from the cells to the field."""
    strengths = np.abs(np.linalg.eigvalsh(_half_blocks(chain)))
    return int((strengths > SMALLEST_CELL_MODE * strengths.max()).sum(axis=1).max())


class Consistency(nn.Module):
    """Images come and go as 2 × 2 patches, (N, 4, size / 2, size / 2). Inside, the batch is the last
    axis, so that each reordering copies whole rows and each product is one large one."""

    order: Tensor
    restore: Tensor
    parities: Tensor
    image_modes: Tensor
    field_modes: Tensor
    strengths: Tensor

    def __init__(self, chain: Chain, modes: int, steps: int) -> None:
        super().__init__()
        field_modes, strengths, image_modes = np.linalg.svd(_blocks(chain), full_matrices=False)
        strengths = strengths[:, :modes, None] / strengths.max()
        self.points = chain.size**2 // 4
        patches = nn.functional.pixel_unshuffle(torch.arange(chain.size**2).view(1, chain.size, -1), 2)
        order = patches.flatten().argsort()[quarters(chain.size).ravel()]
        self.register_buffer("order", order, persistent=False)
        self.register_buffer("restore", order.argsort(), persistent=False)
        _store(
            self,
            parities=PARITIES,
            image_modes=image_modes[:, :modes],
            field_modes=field_modes[:, :, :modes],
            strengths=strengths,
        )
        damped_inverse = torch.tensor(strengths / (strengths**2 + 2e-3), dtype=torch.float32)
        self.log_gains = nn.ParameterList(damped_inverse.log().flatten() for _ in range(steps))

    def mix(self, values: Tensor, rows: int) -> Tensor:
        """From four quarters to four parities, or back."""
        return (self.parities @ values.reshape(4, -1)).reshape(4, rows, -1)

    def fold(self, patches: Tensor) -> Tensor:
        """(4 quarters, points, N)."""
        return patches.flatten(1).T.contiguous().index_select(0, self.order).reshape(4, self.points, -1)

    def complex_field(self, image: Tensor) -> Tensor:
        """(4 quarters, real and imaginary, points, N)."""
        weights = self.strengths * (self.image_modes @ self.mix(self.fold(image), self.points))
        return self.mix(self.field_modes @ weights, 2 * self.points).reshape(4, 2, self.points, -1)

    def forward(self, image: Tensor, unit_field: Tensor, step: int, distortion: Tensor | None) -> Tensor:
        """`unit_field` is the given amplitude, folded and of norm 1; `distortion` adds to the made field."""
        made = self.complex_field(image)
        if distortion is not None:
            made = made + distortion
        real, imaginary = (made * made).unbind(1)
        amplitude = (real + imaginary + 1e-5).sqrt()
        wanted = unit_field * (amplitude * unit_field).reshape(4 * self.points, -1).sum(0)
        residual = made * (wanted / amplitude - 1).unsqueeze(1)  # keeps the made field's phase
        weights = self.field_modes.transpose(1, 2) @ self.mix(residual, 2 * self.points)
        change = self.image_modes.transpose(1, 2) @ (weights * self.log_gains[step].exp().reshape(4, -1, 1))
        rows = self.mix(change, self.points).reshape(4 * self.points, -1).index_select(0, self.restore)
        return rows.reshape(*image.shape[1:], -1).permute(3, 0, 1, 2)  # transposing first crashes TensorRT


class Distortion(nn.Module):
    """What real cells add to the ideal field, when their gain and phase depend on their amplitude.

    The dependence is a parabola that the network reads from each field, so it can also be none.
    """

    modes: Tensor
    strengths: Tensor

    def __init__(self, chain: Chain, modes: int, width: int) -> None:
        super().__init__()
        strengths, vectors = np.linalg.eigh(_half_blocks(chain))
        strongest = np.argsort(-np.abs(strengths))[:, :modes]
        _store(
            self,
            modes=np.take_along_axis(vectors, strongest[:, None], 2),
            strengths=np.take_along_axis(strengths, strongest, 1)[:, :, None] / np.abs(strengths).max(),
        )
        self.parabola = nn.Linear(width, 6)
        for parameter in self.parabola.parameters():
            nn.init.zeros_(parameter)

    def _half_way(self, parities: Tensor, grid: Consistency) -> Tensor:
        """(4 quarters, real then imaginary points, N). A real input leaves its imaginary rows out."""
        weights = self.strengths * (self.modes[:, : parities.shape[1]].transpose(1, 2) @ parities)
        return grid.mix(self.modes @ weights, 2 * grid.points)

    def forward(self, image: Tensor, hidden: Tensor, grid: Consistency) -> Tensor:
        """Shaped as `Consistency.complex_field`."""
        real, imaginary = self._half_way(grid.mix(grid.fold(image.detach()), grid.points), grid).split(
            grid.points, dim=1
        )
        power = real * real + imaginary * imaginary + 1e-8
        amplitude = (power / power.reshape(4 * grid.points, -1).amax(0)).sqrt() - 0.6
        c = self.parabola(hidden.float().mean(dim=(2, 3))).T
        gain, turn = (c[n] + amplitude * (c[n + 1] + amplitude * c[n + 2]) for n in (0, 3))
        cells = torch.cat([gain * real - turn * imaginary, gain * imaginary + turn * real], dim=1)
        return self._half_way(grid.mix(cells, 2 * grid.points), grid).reshape(4, 2, grid.points, -1)
