"""Field tables: CST's text exports, and scanners' lists of points in any order.

Both come from tools whose time goes as exp(+jωt), so their values are conjugated here.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from metalith_core.errors import InputError
from metalith_core.field_columns import Column, columns_of, delimiter_of, split
from metalith_core.fields import Field, choose_frequency
from metalith_core.files import read_text
from metalith_core.tables import as_number

MOST_TABLE_BYTES = 2**30
MOST_HEADER_LINES = 1000
_SIZES = ("amplitude", "decibels", "intensity")
_PARTS = ("re", "im", *_SIZES, "phase")


@dataclass(frozen=True)
class _Table:
    path: Path
    columns: list[Column]
    delimiter: str | None
    lines: list[str]  # from the first point on
    first_line: int

    @cached_property
    def rows(self) -> dict[int, str]:
        """The lines that are neither empty nor comments, by their numbers."""
        lines = enumerate(self.lines, self.first_line)
        return {number: line for number, line in lines if line.lstrip(' \t,;"')[:1] not in "#%"}

    def read(self, columns: list[Column]) -> list[np.ndarray]:
        """Each column's values, in mm, GHz or radians."""
        scales = [column.scale(str(self.path)) for column in columns]
        last = max(column.index for column in self.columns if column.role)  # shows a row that was cut short
        used = [*(column.index for column in columns), last]
        load = partial(np.loadtxt, delimiter=self.delimiter, usecols=used, quotechar='"', ndmin=2)
        try:
            values = load(self.lines)  # as machines write them, most tables need no tidying
        except ValueError:
            marks = str.maketrans("−,", "-," if self.delimiter == "," else "-.")
            rows = [row.translate(marks) for row in self.rows.values()]
            try:
                values = load(rows)
            except ValueError as error:
                raise self._first_fault([*columns, self.columns[last]]) from error
        if not np.isfinite(values[:, :-1]).all():
            raise self._first_fault(columns)
        return [values[:, index] * scale for index, scale in enumerate(scales)]

    def _first_fault(self, columns: list[Column]) -> InputError:
        for number, row in self.rows.items():
            cells = split(row, self.delimiter) + [""] * len(self.columns)
            for column in columns:
                if (value := as_number(cell := cells[column.index])) is None or not np.isfinite(value):
                    return InputError(
                        f"{self.path}, line {number}: {column.name} is {cell[:40]!r}. "
                        "It must be a finite number."
                    )
        return InputError(
            f"{self.path}: some values are not plain numbers. Write them as 1234.5 or 1.2345e3."
        )


def _without_monitors(columns: list[Column]) -> list[Column]:
    """Beside the field itself, a power is some other reading, such as the source's."""
    if not any(column.role in ("re", "amplitude", "decibels") for column in columns):
        return columns
    return [replace(column, role="") if column.role == "intensity" else column for column in columns]


def _find_table(path: Path) -> _Table:
    """The header is the last line that names x and y before the first row of numbers under it."""
    if path.stat().st_size > MOST_TABLE_BYTES:
        raise InputError(f"{path}: is over {MOST_TABLE_BYTES >> 30} GiB. Export one plane alone.")
    lines = read_text(path).split("\n")
    header: list[Column] = []
    delimiter = None
    for start, line in enumerate(lines[:MOST_HEADER_LINES]):
        if len(line) > 100_000:
            break
        cells = split(line, delimiter)
        places = [cell for cell, column in zip(cells, header, strict=False) if column.role in ("x", "y")]
        if any(as_number(cell) is not None for cell in places):
            if any(cells[len(header) :]):
                raise InputError(
                    f"{path}, line {start + 1}: has {len(cells)} values under {len(header)} column names. "
                    "Name every column."
                )
            return _Table(path, header, delimiter, lines[start:], start + 1)
        roles = {column.role for column in columns_of(line)}
        if roles >= {"x", "y"} and roles.intersection(_PARTS):
            header, delimiter = _without_monitors(columns_of(line)), delimiter_of(line)
    raise InputError(
        f"{path}: found no table of points. It needs a header such as 'x [mm], y [mm], re, im', "
        "'x [mm], y [mm], intensity' or CST's "
        "'x [mm] y [mm] z [mm] ExRe [V/m] ExIm [V/m]', and a line of plain numbers for each point."
    )


def _signal_parts(table: _Table, signal: str, need_phase: bool) -> list[Column]:
    own = [column for column in table.columns if column.role in _PARTS and column.signal == signal]
    parts, names = {column.role: column for column in own}, ", ".join(column.name for column in own)
    if len(parts) < len(own):
        raise InputError(f"{table.path}: the columns {names} hold more than one field. Keep one.")
    for roles in (("re", "im"), *((size, "phase") for size in _SIZES)):
        if all(role in parts for role in roles):
            return [parts[role] for role in roles]
    if not need_phase and (alone := [parts[size] for size in _SIZES if size in parts]):
        return alone[:1]
    raise InputError(
        f"{table.path}: {names} is not a complex field. "
        "Give real and imaginary parts, or amplitude and phase."
    )


def _combine(parts: list[Column], values: list[np.ndarray]) -> np.ndarray:
    if parts[0].role == "re":
        return values[0] - 1j * values[1]
    amplitude = 10 ** (values[0] / 20) if parts[0].role == "decibels" else values[0]
    if parts[0].role == "intensity":
        amplitude = np.sqrt(amplitude.clip(0))  # a detector's noise goes below zero
    return amplitude * np.exp(-1j * values[1]) if values[1:] else amplitude


def _snap(values: np.ndarray, least_gap: float) -> tuple[np.ndarray, np.ndarray]:
    """The positions that the values gather at, and the index of each value's position."""
    distinct = np.unique(values)
    index = distinct[1:][np.diff(distinct) > least_gap].searchsorted(values, "right")
    return np.bincount(index, values) / np.bincount(index), index


def _step(values: np.ndarray) -> float:
    """The usual step of a grid, however its positions scatter: most of its length lies in such gaps."""
    gaps = np.sort(np.diff(np.unique(values), prepend=values.min()))
    return float(gaps[np.searchsorted(np.cumsum(gaps), gaps.sum() / 2)])


def _grid(
    x: np.ndarray, y: np.ndarray, table: _Table, keep: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The axes, and the row of each point [y, x]. A scanner's positions may scatter a little."""
    path, x, y = table.path, x[keep], y[keep]
    for slack in (0, 0.2):
        (x_mm, column), (y_mm, row) = _snap(x, slack * _step(x)), _snap(y, slack * _step(y))
        if len(x_mm) * len(y_mm) <= len(x):
            break
    if min(len(x_mm), len(y_mm)) < 2:
        raise InputError(
            f"{path}: holds {len(x_mm)} × {len(y_mm)} points in x and y. Give a plane of constant z."
        )
    place = row * len(x_mm) + column
    order = np.argsort(place, kind="stable")
    if (twice := np.flatnonzero(np.diff(place[order]) == 0)).size:
        first, second = order[twice[0] : twice[0] + 2]
        line_numbers = np.array(list(table.rows))[keep]
        raise InputError(
            f"{path}, lines {line_numbers[first]} and {line_numbers[second]}: both give the point x = "
            f"{x[first]:g}, y = {y[first]:g} mm. Keep one."
        )
    if len(place) < len(x_mm) * len(y_mm):
        j, i = divmod(np.count_nonzero(place[order] == np.arange(len(place))), len(x_mm))
        raise InputError(
            f"{path}: has no point at x = {x_mm[i]:g}, y = {y_mm[j]:g} mm. "
            f"Its {len(place)} points must fill a grid of {len(x_mm)} × {len(y_mm)}; is it cut short?"
        )
    return x_mm, y_mm, order.reshape(len(y_mm), len(x_mm))


def _one_plane(z: np.ndarray, z_mm: float | None, step_mm: float, path: Path) -> np.ndarray:
    """Which rows lie in the wanted plane."""
    near = 0.02 * step_mm
    planes, index = _snap(z, near)
    chosen = int(np.abs(planes - (z_mm or 0)).argmin())
    if len(planes) > 1 if z_mm is None else not abs(planes[chosen] - z_mm) <= near:
        listed = ", ".join(f"{plane:g}" for plane in planes[:12]) + (" and more" if len(planes) > 12 else "")
        raise InputError(f"{path}: holds the planes z = {listed} mm. Choose one of them with --z-mm.")
    return index == chosen


def read_field_table(
    path: Path, frequency_ghz: float | None, component: str | None, z_mm: float | None, need_phase: bool
) -> Field:
    """Without `component`, the stronger of Ex and Ey is taken."""
    table, stated = _find_table(path), None
    signals = list(dict.fromkeys(column.signal for column in table.columns if column.role in _PARTS))
    if swept := {hz / 1e9: signal for signal in signals if (hz := as_number(signal))}:
        stated = choose_frequency(np.array(list(swept)), frequency_ghz, path)
        signals = [swept[stated]]
    elif component is not None or len(signals) > 1:
        wanted = (component.lower(), f"e{component.lower()}") if component else ("ex", "ey")
        held = ", ".join(signal.capitalize() or "one field" for signal in signals)
        if not (signals := [signal for signal in signals if signal in wanted]):
            raise InputError(f"{path}: holds {held}. Choose among them with --component.")
    places = [
        column
        for column in table.columns
        if column.role in ("x", "y", "z") or (column.role == "frequency" and not swept)
    ]
    if len({column.role for column in places}) < len(places):
        raise InputError(
            f"{path}: the columns {', '.join(c.name for c in places)} repeat a coordinate. Keep one of each."
        )
    parts = [_signal_parts(table, signal, need_phase) for signal in signals]
    needed = [*places, *(column for each in parts for column in each)]
    values = dict(zip(needed, table.read(needed), strict=True))
    at = {column.role: values[column] for column in places}
    keep = np.ones(len(at["x"]), bool)
    if "frequency" in at:
        stated = choose_frequency(at["frequency"], frequency_ghz, path)
        keep = at["frequency"] == stated
    if "z" in at:
        keep[keep] = _one_plane(at["z"][keep], z_mm, _step(at["x"]), path)
    x_mm, y_mm, order = _grid(at["x"], at["y"], table, keep)
    order = np.flatnonzero(keep)[order]
    fields = [_combine(each, [values[column][order] for column in each]) for each in parts]
    return Field(x_mm, y_mm, max(fields, key=lambda field: float(np.linalg.norm(field))), stated)
