"""Reading users' files with clear errors, and writing outputs whole or not at all."""

import json
import shutil
import tomllib
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from metalith_core.errors import InputError

PathLike = str | Path


def read_text(path: PathLike) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8 text. Save the file as UTF-8.") from error


def read_toml(path: PathLike) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path}: not valid TOML: {error}. Put text in straight quotes, and write decimals with a point "
            "and paths with /."
        ) from error


def check_format_version(stored: Mapping[str, Any], newest: int, path: PathLike) -> None:
    version = stored.get("format_version", 1)
    if not isinstance(version, int) or not 1 <= version <= newest:
        raise InputError(
            f"{path}: format_version is {version!r}; this release reads up to {newest}. Upgrade Metalith."
        )


def read_json(path: PathLike, newest_format: int = 1) -> dict[str, Any]:
    """One of our stored JSON objects, in a format version that this release knows."""
    try:
        stored = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: damaged or cut short ({error.msg}).") from error
    if not isinstance(stored, dict):
        raise InputError(f"{path}: expected a JSON object, found {type(stored).__name__}.")
    check_format_version(stored, newest_format, path)
    return stored


def read_arrays(path: PathLike, *required: str) -> dict[str, np.ndarray]:
    """Every array of an `.npz` file. Pickled objects are refused, so a file never runs code."""
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
            arrays = dict(stored)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}.") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: not a whole .npz file of plain arrays ({error}).") from error
    if missing := [name for name in required if name not in arrays]:
        raise InputError(f"{path}: has no array named {', '.join(missing)}; it holds {', '.join(arrays)}.")
    return arrays


def refuse_existing(path: PathLike, overwrite: bool) -> None:
    """Call before long work, so that the refusal comes at once. An empty folder counts as absent."""
    path = Path(path)
    if not overwrite and path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already exists. Choose another name, or pass --overwrite.")


def _beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")


@contextmanager
def whole_file(path: PathLike) -> Iterator[Path]:
    """Yields a scratch path with the same suffix, which replaces `path` if the block succeeds."""
    scratch = _beside(Path(path))
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def whole_folder(path: PathLike, overwrite: bool = False) -> Iterator[Path]:
    """Yields a scratch folder, which becomes `path` if the block succeeds.

    Overwriting replaces only the entries written again: a user's other files in `path` stay.
    """
    path = Path(path).resolve()
    refuse_existing(path, overwrite)
    scratch = _beside(path)
    scratch.mkdir()
    try:
        yield scratch
        if not path.exists():
            scratch.rename(path)
            return
        refuse_existing(path, overwrite)
        for entry in list(scratch.iterdir()):
            if (path / entry.name).is_dir():
                (path / entry.name).rename(_beside(entry))
            entry.replace(path / entry.name)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_json(path: PathLike, stored: Mapping[str, Any]) -> None:
    with whole_file(path) as scratch:
        scratch.write_text(json.dumps(stored, indent=1, allow_nan=False) + "\n", encoding="utf-8")
