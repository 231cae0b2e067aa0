"""Which files make a sweep, and which reader takes each."""

import re
from collections.abc import Iterator
from pathlib import Path

from metalith_core.errors import InputError
from metalith_core.tables import MOST_BYTES
from metalith_training.sweeps.arrays import CELLS_FILE, SPECTRA_FILE, read_array_file
from metalith_training.sweeps.cst_text import is_cst_text, read_cst_text
from metalith_training.sweeps.long_tables import read_long_table
from metalith_training.sweeps.runs import Run, Settings

TOUCHSTONE, TEXT, ARRAYS = (
    re.compile(own) for own in (r"\.(ts|s\d+p)", r"\.(txt|csv|tsv|dat)", r"\.(npz|mat)")
)
_KINDS = "Touchstone (.ts, .s4p), text (.txt, .csv, .tsv, .dat), .npz or .mat"


def _is(kind: re.Pattern[str], path: Path) -> bool:
    return bool(kind.fullmatch(path.suffix.lower()))


def _natural(path: Path) -> list[str]:
    """So that run 10 follows run 9."""
    return [piece.zfill(20) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", path.name)]


def find_files(source: Path) -> tuple[list[Path], list[Path]]:
    """The files to read, and the other entries of their folder. Touchstone files, if any, are taken alone."""
    if source.is_file():
        if not any(_is(kind, source) for kind in (TOUCHSTONE, TEXT, ARRAYS)):
            raise InputError(f"{source}: its ending is not one of a sweep. Give {_KINDS}.")
        return [source], []
    if not source.is_dir():
        raise InputError(f"{source}: no such file or folder.")
    entries = sorted((path for path in source.iterdir() if path.name[0] not in ".~"), key=_natural)
    files = [path for path in entries if path.is_file()]
    chosen = [path for path in files if _is(TOUCHSTONE, path)] or [
        path
        for path in files
        if (_is(TEXT, path) or _is(ARRAYS, path))
        and path.stem.lower() not in ("readme", "license", "notes")
        and not (path.name == CELLS_FILE and (source / SPECTRA_FILE).is_file())
    ]
    if not chosen:
        raise InputError(
            f"{source}: holds no file of a sweep. Give the folder that itself has the {_KINDS} files."
        )
    return chosen, sorted(set(entries) - set(chosen))


def read_runs(paths: list[Path], settings: Settings) -> Iterator[Run]:
    exports = []
    for path in paths:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path}: is over {MOST_BYTES >> 30} GiB. Split it into a folder of files.")
        if _is(TOUCHSTONE, path):
            from metalith_training.sweeps.touchstone import read_touchstone  # scikit-rf is slow to import

            yield read_touchstone(path, settings)
        elif _is(ARRAYS, path):
            yield from read_array_file(path, settings)
        elif is_cst_text(path):
            exports.append(path)
        else:
            yield from read_long_table(path, settings)
    yield from read_cst_text(exports, settings)
