"""A data set: a folder with `dataset.json` and append-only shards of cells with their spectra.

A shard holds each spectrum's cosine transform along frequency, rounded to a fixed step and deflated.
The transform is orthonormal, so the mean squared storage error is at most step² / 4, whatever the
spectrum, and about step² / 12 or less in practice.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.fft import dct, idct

from metalith_core.cells import Cells
from metalith_core.errors import InputError
from metalith_core.files import PathLike, read_arrays, read_json, whole_file, write_json
from metalith_core.library import Library
from metalith_core.symmetry import orbit_keys

HEADER_FILE = "dataset.json"
SPLITS = ("test", "validation", "train")


@dataclass(frozen=True, eq=False)
class Samples:
    cells: Cells  # in the library's order
    t: np.ndarray  # complex64 (N, 2, F)

    def __len__(self) -> int:
        return len(self.t)


def write_header(folder: PathLike, library: Library, source: dict[str, Any]) -> None:
    """`source` says where the spectra come from."""
    write_json(
        Path(folder) / HEADER_FILE, {"format_version": 1, "source": source, "library": library.to_dict()}
    )


def shard_path(folder: PathLike, split: str, name: str) -> Path:
    return Path(folder) / split / f"{name}.npz"


def write_shard(path: Path, samples: Samples, step: float) -> None:
    parts = np.stack([samples.t.real, samples.t.imag], axis=2).astype(np.float64)
    whole = np.rint(dct(parts, norm="ortho") / step).astype("<i4")
    # Small values of either sign become small bytes, and like bytes lie together, which deflate needs.
    folded = np.ascontiguousarray(((whole << 1) ^ (whole >> 31)).transpose(0, 1, 2, 3))
    planes = np.moveaxis(folded[..., None].view(np.uint8), -1, 0)
    with whole_file(path) as scratch:
        np.savez_compressed(
            scratch,
            class_index=samples.cells.class_index.astype(np.int32),
            sizes_um=samples.cells.sizes_um,
            step=step,
            planes=np.ascontiguousarray(planes),
        )


def _read_shard(path: Path, library: Library) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    shard = read_arrays(path, "class_index", "sizes_um", "step", "planes")
    count = len(shard["class_index"])
    shapes = shard["planes"].shape, shard["sizes_um"].shape
    if shapes != ((4, count, 2, 2, library.band.count), (count, len(library.parameters))):
        raise InputError(
            f"{path}: its arrays do not fit the library {library.name}. Is it from another data set?"
        )
    folded = np.ascontiguousarray(np.moveaxis(shard["planes"], 0, -1)).view("<i4")[..., 0]
    whole = (folded >> 1) ^ -(folded & 1)
    parts = idct(whole.astype(np.float32), norm="ortho") * np.float32(shard["step"])
    return shard["class_index"], shard["sizes_um"], parts[:, :, 0] + 1j * parts[:, :, 1]


class DataSet:
    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        if not (self.folder / HEADER_FILE).is_file():
            raise InputError(
                f"{folder}: not a data set. Make one with `metalith simulate` or `metalith import`."
            )
        header = read_json(self.folder / HEADER_FILE)
        try:
            self.library, self.source = Library.from_dict(header["library"]), header["source"]
        except (KeyError, TypeError) as error:
            raise InputError(f"{self.folder / HEADER_FILE}: not a data set's header ({error!r}).") from error

    def _paths(self, split: str) -> list[Path]:
        return sorted((self.folder / split).glob("[!.]*.npz"))

    def read(self, split: str) -> Samples:
        """A split's cells, less any that is equivalent to a cell of an earlier one in `SPLITS`."""
        shards = [_read_shard(path, self.library) for path in self._paths(split)]
        if not shards:
            raise InputError(f"{self.folder} has no {split} cells. Finish `metalith simulate` first.")
        class_index, sizes, t = map(np.concatenate, zip(*shards, strict=True))
        held_out = [
            orbit_keys(self.library, shard["class_index"], shard["sizes_um"])
            for earlier in SPLITS[: SPLITS.index(split)]
            for shard in map(read_arrays, self._paths(earlier))
        ]
        own = ~np.isin(
            orbit_keys(self.library, class_index, sizes), np.concatenate(held_out) if held_out else []
        )
        return Samples(Cells.of(self.library, class_index[own], sizes[own]), t if own.all() else t[own])
