"""Transmission spectra: their files, their layout in a model's output, and their compact form."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from metalith_core.errors import InputError
from metalith_core.expansion import expand_into
from metalith_core.files import PathLike, read_arrays
from metalith_core.spectra_writer import write_spectra

Frequencies = Sequence[float] | np.ndarray


@dataclass(frozen=True, eq=False)
class Spectra:
    frequency_thz: np.ndarray  # (F,)
    t: np.ndarray  # complex (N, 2, F): x then y

    @classmethod
    def read(cls, path: PathLike) -> "Spectra":
        arrays = read_arrays(path, "frequency_thz", "t")
        return cls(arrays["frequency_thz"], arrays["t"])

    def write(self, path: PathLike) -> None:
        """As `.npz`, or as `.csv` with a row for each cell and frequency."""
        check_spectra_suffix(path)
        write_spectra(path, self.frequency_thz, len(self.t), [self.t])


def check_spectra_suffix(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".npz", ".csv"):
        raise InputError(f"{path}: spectra are written as .npz or .csv. Use one of those endings.")


def from_flat(flat: np.ndarray) -> np.ndarray:
    """A model's output, (N, 4 F) as Re x, Im x, Re y, Im y, to complex64 (N, 2, F)."""
    parts = flat.reshape(len(flat), 2, 2, flat.shape[1] // 4)
    t = np.empty((len(flat), 2, parts.shape[3]), np.complex64)
    t.real, t.imag = parts[:, :, 0], parts[:, :, 1]
    return t


def interpolation(grid_thz: np.ndarray, frequency_thz: Frequencies) -> tuple[np.ndarray, np.ndarray]:
    """Grid points (G,) and weights (G, F), such that `t[..., points] @ weights` is t at `frequency_thz`."""
    wanted = np.atleast_1d(np.asarray(frequency_thz, float))
    if wanted.ndim != 1 or not wanted.size:
        raise InputError(f"frequency_thz has shape {wanted.shape}. Give a list of one or more frequencies.")
    inside = (wanted >= grid_thz[0] * (1 - 1e-7)) & (wanted <= grid_thz[-1] * (1 + 1e-7))
    if not inside.all():
        raise InputError(
            f"{wanted[~inside][0]:g} THz is outside the band. Choose {grid_thz[0]:g} to {grid_thz[-1]:g} THz."
        )
    position = np.interp(wanted, grid_thz, np.arange(len(grid_thz))).round(7)
    below, above = np.floor(position).astype(int), np.ceil(position).astype(int)
    points = np.union1d(below, above)
    weights = np.zeros((len(points), len(wanted)), np.float32)
    weights[points.searchsorted(above), np.arange(len(wanted))] = position - below
    weights[points.searchsorted(below), np.arange(len(wanted))] += 1 - (position - below)
    return points, weights


def expand(coefficients: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Spectra, complex64 (N, 2, G), from a model's compact output, float32 (N, 4 K).

    Each polarisation has t at K frequencies, real parts then imaginary, and each number weighs one curve.
    `basis` is the checkpoint's tensor of that name, float32 (2, K, G, 2), or any choice of its G frequencies.
    """
    t = np.empty((len(coefficients), 2, basis.shape[2]), np.complex64)
    expand_into(coefficients, basis, t)
    return t
