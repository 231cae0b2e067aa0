"""Tables with a row for each cell and frequency."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from metalith_core.errors import InputError
from metalith_core.tables import Table, as_number, read_table
from metalith_core.units import split_unit
from metalith_training.sweeps.curves import complex_signals
from metalith_training.sweeps.runs import Run, Settings, frequencies_thz, frequency_name, named


def _codes(columns: list[np.ndarray], count: int) -> np.ndarray:
    """A number for each distinct row."""
    code = np.zeros(count, int)
    for column in columns:
        own = np.unique(column, return_inverse=True)[1]
        code = np.unique(code * (own.max() + 1) + own, return_inverse=True)[1]
    return code


def runs_of_rows(
    frequency_thz: np.ndarray,
    signals: Mapping[str, np.ndarray],
    others: Mapping[str, np.ndarray],
    settings: Settings,
    place: Callable[[int], str],
) -> Iterator[Run]:
    """Rows may come in any order. Where sizes and frequency repeat, the later rows are another run."""
    count = len(frequency_thz)
    cell = _codes([own for name, own in others.items() if settings.identifies(split_unit(name)[0])], count)
    point = _codes([cell, frequency_thz], count)
    order, repeat = np.argsort(point, kind="stable"), np.empty(count, int)
    repeat[order] = np.arange(count) - point[order].searchsorted(point[order])
    run = _codes([cell, repeat], count)
    first = np.unique(run, return_index=True)[1]
    # A column that changes within a run is some further result, such as a power, and no parameter.
    steady = {
        name: own[first].tolist()
        for name, own in others.items()
        if ((own == own[first][run]) | (own != own)).all()
    }
    rows = np.split(np.argsort(run, kind="stable"), np.cumsum(np.bincount(run))[:-1])
    for index in np.argsort(first):
        parameters = dict(named(name, column[index]) for name, column in steady.items())
        own_signals = {name: values[rows[index]] for name, values in signals.items()}
        yield Run(place(first[index]), parameters, frequency_thz[rows[index]], own_signals)


def refuse_twins(names: Iterable[str], settings: Settings, path: Path) -> None:
    stems = Counter(split_unit(name)[0] for name in names)
    if twice := [stem for stem in settings.sizes if stems[stem] > 1]:
        raise InputError(f"{path}: two entries are named {twice[0]}, letter case and unit aside. Rename one.")


def _complex_column(table: Table, name: str) -> np.ndarray:
    """Text such as 0.3-0.8i or (0.3-0.8j); real if no value has an imaginary part."""
    values = np.empty(len(table.rows), complex)
    for row, text in enumerate(table.text(name)):
        try:
            values[row] = complex(re.sub("[iI]", "j", text).replace(",", ".").replace(" ", "") or "nan")
        except ValueError:
            raise InputError(
                f"{table.path}, line {table.lines[row]}: {name} is {text[:40]!r}. Give a number such as "
                "0.3-0.8j."
            ) from None
    return values if values.imag.any() else values.real


def _other_column(table: Table, name: str) -> np.ndarray:
    """Numbers if the column starts with one; else text, which may be numbers with units."""
    start = (row.split(table.delimiter)[table.names.index(name)] for row in table.rows)
    if name != "class" and as_number(next(filter(None, start), "0")) is not None:
        return table.numbers([name])[:, 0]
    return np.array(table.text(name))


def read_long_table(path: Path, settings: Settings) -> Iterator[Run]:
    table = read_table(
        path,
        lambda names: bool(frequency_name(names)) and any(map(settings.curve, names)),
        "columns such as L_x, L_y, frequency_ghz, txx_re, txx_im, tyy_re, tyy_im, with a row for each cell "
        "and frequency. --txx and --tyy take other names for the transmissions",
    )
    if not table.rows:
        raise InputError(f"{path}: has a header but no values. Add a row for each cell and frequency.")
    refuse_twins(table.names, settings, path)
    frequency = frequency_name(table.names)
    assert frequency
    curves = list(filter(None, map(settings.curve, table.names)))
    real = [curve for curve in curves if curve.part != "complex"]
    values = table.numbers([frequency, *(curve.name for curve in real)]).T
    parts = [*zip(real, values[1:], strict=True)]
    parts += [(curve, _complex_column(table, curve.name)) for curve in curves if curve.part == "complex"]
    others = {
        name: _other_column(table, name)
        for name in table.names
        if name and name != frequency and not settings.curve(name)
    }
    lines = table.lines
    return runs_of_rows(
        frequencies_thz(frequency, values[0], settings, str(path)),
        complex_signals(parts, str(path), settings.phase_unit, settings.decibels),
        others,
        settings,
        lambda row: f"{path}, line {lines[row]}",
    )
