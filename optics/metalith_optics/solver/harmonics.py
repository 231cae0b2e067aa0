"""The lateral basis: real Fourier harmonics, split into blocks by a class's mirror planes.

Lengths are in periods. Along an axis, harmonic m is a cosine for m >= 0 and a sine for m < 0.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from metalith_core.library import CellClass
from metalith_core.symmetry import coincide


@dataclass(frozen=True, eq=False)
class Harmonics:
    """One symmetry block. Vector functions run TM, TE, then one uniform field for each polarisation."""

    order: int
    polarizations: tuple[int, ...]  # 0 is x, 1 is y
    g: np.ndarray  # (vector,): lateral wavenumber
    tm: int  # how many are TM; each is the normalised gradient of the scalar function of the same index
    scalar: np.ndarray  # (2, scalar): harmonic along x and along y, the basis of Ez
    component: np.ndarray  # (Ex and Ey, 2, vector): each component's harmonic along x and along y
    weight: np.ndarray  # (Ex and Ey, vector): and its amplitude

    @property
    def uniform(self) -> slice:
        return slice(len(self.g) - len(self.polarizations), len(self.g))

    def kz(self, permittivity: float, k: Tensor) -> Tensor:
        """Each vector function's wavenumber along z in a uniform medium, complex128 (..., vector)."""
        g = torch.as_tensor(self.g, device=k.device)
        squared = permittivity * k[..., None].double() ** 2 - g**2
        # Exactly where an order opens, TM's admittance is infinite; step a rounding error aside.
        return (torch.where(squared.abs() < 1e-12 * g**2, -1e-12 * g**2, squared) + 0j).sqrt()

    def admittance(self, permittivity: float, k: Tensor) -> Tensor:
        """-ik times a half-space's admittance for each vector function, as `kz`."""
        kz = self.kz(permittivity, k)
        return -1j * torch.cat(
            [permittivity * k[..., None] ** 2 / kz[..., : self.tm], kz[..., self.tm :]], dim=-1
        )


def mirror_planes(cell_class: CellClass, period_um: float) -> tuple[bool, bool]:
    """Along x and y: whether a plane through the first shape's centre bisects every shape."""
    centers = np.array([shape.center_um for shape in cell_class.shapes])
    x, y = coincide(centers - centers[0], period_um / 2).T
    return bool(x.all()), bool(y.all())


@cache
def blocks(order: int, mirrors: tuple[bool, bool]) -> tuple[Harmonics, ...]:
    """The blocks that normal light excites: one for each polarisation, or one for both without a mirror."""
    a, b = np.mgrid[-order : order + 1, -order : order + 1].reshape(2, -1)
    radius = np.hypot(a, b)

    def with_parity(odd_along_x: bool) -> np.ndarray:
        keep_x = ((a < 0) == odd_along_x) | (not mirrors[0])
        keep_y = ((b < 0) != odd_along_x) | (not mirrors[1])
        return np.flatnonzero((radius <= order + 0.5) & keep_x & keep_y)

    def block(polarizations: tuple[int, ...]) -> Harmonics:
        scalar, potential = with_parity(polarizations[0] == 0), with_parity(polarizations[0] != 0)
        scalar = scalar[np.argsort(radius[scalar] == 0, kind="stable")]
        tm, te = scalar[radius[scalar] > 0], potential[radius[potential] > 0]
        # The derivative of harmonic m is -m times harmonic -m.
        d_dx, d_dy = np.array([-a, -a, b], float), np.array([-b, a, -b], float)
        for derivative in (d_dx, d_dy):
            derivative[0] /= np.maximum(radius, 1)
        uniform = np.zeros((2, 3, len(polarizations)))
        uniform[polarizations, 0, range(len(polarizations))] = 1
        curl = np.array([d_dy * [[-1], [1], [1]], d_dx])
        parts = np.concatenate([np.array([d_dx, d_dy])[..., tm], curl[..., te], uniform], axis=2)
        g = 2 * np.pi * np.r_[radius[tm], radius[te], np.zeros(len(polarizations))]
        component = parts[:, 1:].astype(int)
        return Harmonics(
            order, polarizations, g, len(tm), np.array([a, b])[:, scalar], component, parts[:, 0]
        )

    return (block((0,)), block((1,))) if any(mirrors) else (block((0, 1)),)
