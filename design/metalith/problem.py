"""A spec made ready for a library: its lattice, process, channels and goals."""

from dataclasses import dataclass

import numpy as np

from metalith.fabrication import Process
from metalith.goals import Goal
from metalith.lattice import Lattice
from metalith.spec import Spec
from metalith_core.errors import InputError
from metalith_core.library import Library
from metalith_core.spectra import interpolation
from metalith_optics.merit import Figures
from metalith_optics.projection import Array


@dataclass(frozen=True, eq=False)
class Channels:
    """The distinct pairs of frequency and polarisation that the targets use."""

    frequency_thz: list[float]  # each frequency once
    pairs: list[tuple[int, int]]  # (polarisation, index of the frequency) of each channel
    of_target: list[int]

    @classmethod
    def of(cls, spec: Spec) -> "Channels":
        frequencies = sorted({target.frequency_thz for target in spec.targets})
        wanted = [("xy".index(t.polarization), frequencies.index(t.frequency_thz)) for t in spec.targets]
        pairs = list(dict.fromkeys(wanted))
        return cls(frequencies, pairs, [pairs.index(pair) for pair in wanted])

    def pick(self, t: Array) -> Array:
        """(..., channel) from t (..., polarisation, frequency) at `frequency_thz`."""
        polarizations, frequencies = map(list, zip(*self.pairs, strict=True))
        return t[..., polarizations, frequencies]


@dataclass(frozen=True, eq=False)
class Problem:
    spec: Spec
    library: Library
    lattice: Lattice
    process: Process
    channels: Channels
    goals: list[Goal]

    @classmethod
    def of(cls, spec: Spec, library: Library, *, for_loop: bool = False) -> "Problem":
        """Reads the targets' files, and refuses what the library cannot do."""
        lattice, process, goals = Lattice.of(spec, library), Process.of(spec, library), []
        for number, target in enumerate(spec.targets, 1):
            try:
                interpolation(library.frequency_thz, [target.frequency_thz])
                goals.append(Goal.of(spec, target, lattice, for_loop=for_loop))
            except InputError as error:
                raise InputError(f"{spec.name}: target {number}: {error}") from error
        return cls(spec, library, lattice, process, Channels.of(spec), goals)

    def leaving(self, t: np.ndarray) -> np.ndarray:
        """The field that leaves the surface (channel, ny, nx), from its cells' t (N, channel).

        Each cell is taken to act as in an endless array of itself.
        """
        return self.lattice.spread(t.T.astype(np.complex64)) * self.lattice.light

    def figures(self, t: np.ndarray) -> list[dict[str, float]]:
        """Each target's figures of merit, from the cells' t (N, channel)."""
        leaving = self.leaving(t)
        return [
            plain(goal.measure.figures(goal.field(leaving[channel]), self.lattice.incident_mm2))
            for goal, channel in zip(self.goals, self.channels.of_target, strict=True)
        ]


def plain(figures: Figures) -> dict[str, float]:
    return {name: float(value) for name, value in figures.items()}
