"""The grid along z: layers through the pillars, and a few more that act as the wafer and the air.

Ex, Ey and Hz lie on the nodes, and the other components half-way above them. Everything is fitted to one
frequency, which is what lets sixteen layers do. Lengths are in lateral steps.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy.optimize import least_squares

from metalith_core.library import Stack

LANES = 16  # the layers come in multiples of a vector register
LEAST_ABSORBERS, MOST_ABSORBERS = 7, 14  # half-way points, below and above together
LEAST_LAYERS = 4
LOSSLESS_STEPS = 2


def _taps(most_radians: float) -> np.ndarray:
    """The weights of the near and the far difference that best give a slope, up to this phase a step."""
    phase = np.linspace(0.05, 1, 32) * most_radians
    return np.linalg.lstsq(2 * np.sin(phase[:, None] * [0.5, -1.5]), phase)[0]


def _absorber(count: int, wavenumber: float, shortest: float) -> np.ndarray:
    """Complex steps, from the face outwards and node and half-way in turn, that act as a half-space.

    Their continued fraction is fitted to the admittance of waves that travel, and of those that decay.
    """
    angles, decays = np.radians(np.linspace(0, 80, 17)), np.geomspace(0.25 * wavenumber, 1.5, 12)
    kz = np.r_[wavenumber * np.cos(angles), 1j * decays]
    weights = np.r_[np.cos(angles) ** 2 + 3 * (angles == 0), 0.3 * np.minimum(1, 0.5 / decays)]

    def reflection(parts: np.ndarray) -> np.ndarray:
        rest = 0 * kz
        for place, step in reversed(list(enumerate(parts.view(complex)))):
            rest = -1j * step * (1 if place % 2 else kz**2) + rest
            rest = 1 / rest if place else rest
        return (weights * (rest - kz) / (rest + kz)).view(float)

    depth = np.arange(count) / count
    least = np.c_[shortest * np.where(depth > 0, 1, 0.5), 0 * depth].ravel()
    start = least + np.c_[0.1 + depth**2 / wavenumber, 0.01 + 5 * depth**3 / wavenumber / count**0.5].ravel()
    # A step that absorbs gives gain to waves that decay into it, so those next to the face do not.
    free = np.c_[np.ones(count), np.arange(count) >= LOSSLESS_STEPS].ravel()
    fitted = least_squares(lambda parts: reflection(parts * free), start, bounds=(least, np.inf), max_nfev=40)
    return (fitted.x * free).view(complex)


@dataclass(frozen=True, eq=False)
class Heights:
    rise: np.ndarray  # (half-way point, node): the differences
    nodes: np.ndarray  # complex: the thickness that each stands for
    halves: np.ndarray
    among_pillars: np.ndarray  # (nodes and halves, z): how much of that thickness is in the pillars' layer
    bare: np.ndarray  # (nodes and halves, z): the mean permittivity over that thickness, with no pillar
    bottom: int  # the nodes on the wafer's face and on the pillars' tops
    top: int

    @classmethod
    def of(cls, stack: Stack, height: float, k: float, most_radians: float) -> "Heights":
        """`k` is the wavenumber in air, and `most_radians` the phase that a layer may span in a pillar."""
        inside, under = k * stack.pillar_permittivity**0.5, stack.substrate_permittivity**0.5
        count = LANES * ceil((max(inside * height / most_radians, LEAST_LAYERS) + LEAST_ABSORBERS) / LANES)
        # Thinner layers than the lateral step would only shorten the time step.
        layers = max(
            ceil(inside * height / most_radians), LEAST_LAYERS, min(int(height), count - LEAST_ABSORBERS)
        )
        absorbers, step = min(count - layers, MOST_ABSORBERS), height / layers
        bottom = absorbers // 2
        top, end = bottom + layers, layers + absorbers
        near, far = _taps(inside * step)

        rise = np.eye(count, k=1) - np.eye(count)
        for k_half in range(bottom, top):
            rise[k_half, k_half - 1 : k_half + 3] = far, -near, near, -far
        # At each face the outer point is extrapolated, and the thicknesses follow from a linear field.
        for k_half, outer, inward in ((bottom, bottom - 1, 1), (top - 1, top + 1, -1)):
            rise[k_half, [outer + inward, outer + 2 * inward]] += rise[k_half, outer] * np.array([2, -1])
            rise[k_half, outer] = 0
        among = np.zeros((2, count))
        among[0, bottom : top + 1], among[1, bottom:top] = step, step
        among[0, [bottom, top]], among[0, [bottom + 1, top - 1]] = step * (0.5 - far), step * (1 + far)

        wafer, air = np.zeros((2, 2, count), complex)
        below = _absorber(2 * bottom + 1, k * under, min(step, 1) / under)
        above = _absorber(2 * (end - top), k, min(step, 1))
        wafer[0, : bottom + 1], wafer[1, :bottom] = below[::2][::-1], below[1::2][::-1]
        air[0, top:end], air[1, top:end] = above[::2], above[1::2]
        rise[end:], rise[:, end:], air[:, end:] = 0, 0, 1  # spare lanes stay dark
        whole = among + wafer + air
        return cls(rise, whole[0], whole[1], among, 1 + (under**2 - 1) * wafer / whole, bottom, top)

    @property
    def fastest(self) -> float:
        """The highest frequency, squared, at which the layers can ring with no pillar in them."""
        scaled = self.rise / np.sqrt(np.outer(self.halves.real, (self.nodes * self.bare[0]).real))
        return float(np.linalg.norm(scaled, 2) ** 2)
