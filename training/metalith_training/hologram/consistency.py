"""The optical chain as a layer: how a guessed image should change to make the given field.

Image to complex field is linear, and commutes with both mirrors of the grid. It therefore splits
into four blocks, each of low rank since free space passes little fine detail. At 28 × 28 and 15 GHz
this takes a tenth of the arithmetic and the bytes of the dense matrix.
"""

import numpy as np
import torch
from torch import Tensor, nn

from metalith_optics.hologram_chain import Chain

PARITIES = np.kron([[1, 1], [1, -1]], [[1, 1], [1, -1]]) / 2  # its own inverse
SMALLEST_MODE = 5e-3  # of the strongest


def _quarters(size: int) -> np.ndarray:
    """(4, size² / 4): the flat index of each pixel of one quarter, and of its three mirror images."""
    index, half = np.arange(size**2).reshape(size, size), size // 2
    return np.stack([index[::y, ::x][:half, :half].ravel() for y in (1, -1) for x in (1, -1)])


def _blocks(chain: Chain) -> np.ndarray:
    """(parity, real then imaginary field, image)."""
    h, quarters = chain.matrix.astype(complex), _quarters(chain.size)
    mirrored = (h[quarters[0]] @ h.conj())[:, quarters]
    blocks = np.einsum("pm,imj->pij", 2 * PARITIES, mirrored)
    return np.concatenate([blocks.real, blocks.imag], axis=1)


def count_modes(chain: Chain) -> int:
    """How many modes of each parity reach the field."""
    strengths = np.linalg.svd(_blocks(chain), compute_uv=False)
    return int((strengths > SMALLEST_MODE * strengths.max()).sum(axis=1).max())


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
        order = patches.flatten().argsort()[_quarters(chain.size).ravel()]
        self.register_buffer("order", order, persistent=False)
        self.register_buffer("restore", order.argsort(), persistent=False)
        # Stored with the weights: another machine's SVD may choose other signs and orders.
        for name, value in {
            "parities": PARITIES,
            "image_modes": image_modes[:, :modes],
            "field_modes": field_modes[:, :, :modes],
            "strengths": strengths,
        }.items():
            self.register_buffer(name, torch.tensor(value, dtype=torch.float32).contiguous())
        damped_inverse = torch.tensor(strengths / (strengths**2 + 2e-3), dtype=torch.float32)
        self.log_gains = nn.ParameterList(damped_inverse.log().flatten() for _ in range(steps))

    def _mix(self, values: Tensor, rows: int) -> Tensor:
        """From four quarters to four parities, or back."""
        return (self.parities @ values.reshape(4, -1)).reshape(4, rows, -1)

    def fold(self, patches: Tensor) -> Tensor:
        """(4 quarters, points, N)."""
        return patches.flatten(1).T.contiguous().index_select(0, self.order).reshape(4, self.points, -1)

    def complex_field(self, image: Tensor) -> Tensor:
        """(4 quarters, real and imaginary, points, N)."""
        weights = self.strengths * (self.image_modes @ self._mix(self.fold(image), self.points))
        return self._mix(self.field_modes @ weights, 2 * self.points).reshape(4, 2, self.points, -1)

    def forward(self, image: Tensor, unit_field: Tensor, step: int) -> Tensor:
        """`unit_field` is the given amplitude, folded and of norm 1."""
        made = self.complex_field(image)
        real, imaginary = (made * made).unbind(1)
        amplitude = (real + imaginary + 1e-5).sqrt()
        wanted = unit_field * (amplitude * unit_field).reshape(4 * self.points, -1).sum(0)
        residual = made * (wanted / amplitude - 1).unsqueeze(1)  # keeps the made field's phase
        weights = self.field_modes.transpose(1, 2) @ self._mix(residual, 2 * self.points)
        change = self.image_modes.transpose(1, 2) @ (weights * self.log_gains[step].exp().reshape(4, -1, 1))
        rows = self._mix(change, self.points).reshape(4 * self.points, -1).index_select(0, self.restore)
        return rows.T.reshape(-1, *image.shape[1:])
