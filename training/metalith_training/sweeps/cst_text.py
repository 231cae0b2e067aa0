"""CST's text export of a sweep: a block for each run and curve, under `#Parameters = {...}`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from metalith_core.errors import InputError
from metalith_core.files import read_text
from metalith_core.tables import as_number
from metalith_training.sweeps.curves import Curve, complex_signals
from metalith_training.sweeps.runs import Run, Settings, frequencies_thz, is_frequency, parse_parameters

_FIRST_ROW = re.compile(r"^[ \t]*[^#\s]", re.MULTILINE)
_BLOCK = re.compile(r"#[ \t]*parameters[ \t]*=[ \t]*\{([^}\n]*)\}[^\n]*", re.IGNORECASE)


@dataclass
class _Gathered:
    place: str
    frequency_thz: np.ndarray
    parts: list[tuple[Curve, np.ndarray]] = field(default_factory=list)


def is_cst_text(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(re.search(rb"(?i)#\s*parameters\s*=\s*\{", file.read(2**16)))


def _blocks(path: Path) -> Iterator[tuple[int, str, str]]:
    """Each block's first line number, its parameters, and the lines after that one."""
    text = read_text(path)
    line, done, start = 1, 0, _BLOCK.search(text)
    while start:
        following = _BLOCK.search(text, start.end())
        line, done = line + text.count("\n", done, start.start()), start.start()
        yield line, start[1], text[start.end() + 1 : following.start() if following else None]
        start = following


def _numbers(block: str, count: int, path: Path, line: int) -> np.ndarray:
    """(column, row). Tabs, spaces or semicolons separate, so a comma is a decimal mark."""
    plain = block.replace(",", ".").replace(";", " ")
    if not _FIRST_ROW.search(plain):
        raise InputError(f"{path}, line {line}: the block has no values. Is the file cut short?")
    lines = plain.split("\n")
    with suppress(ValueError):
        if len(values := np.loadtxt(lines, ndmin=2).T) == count:
            return values
    rows = enumerate(own.partition("#")[0].split() for own in lines)
    index = next((i for i, row in rows if row and (len(row) != count or None in map(as_number, row))), 0)
    found = block.split("\n")[index].strip()[:60]
    raise InputError(
        f"{path}, line {line + 1 + index}: found {found!r}, where the block's header calls for {count} "
        "numbers. Export the file again."
    )


def read_cst_text(paths: Iterable[Path], settings: Settings) -> Iterator[Run]:
    """The curves of one run may lie anywhere in any of the files."""
    runs: dict[tuple[str, int], _Gathered] = {}
    seen: Counter[tuple[str, str, str]] = Counter()
    for path in paths:
        for line, listed, block in _blocks(path):
            place = f"{path}, line {line}"
            names = re.findall(r'"([^"]*)"', block.lstrip().partition("\n")[0])
            if len(names) < 2 or not is_frequency(names[0]):
                raise InputError(
                    f'{place}: the next line must name the columns, as in #"Frequency / GHz" '
                    '"SZmax(1),Zmin(1) [Magnitude]". Export the curves against frequency.'
                )
            values = _numbers(block, len(names), path, line)
            frequency_thz = frequencies_thz(names[0], values[0], settings, place)
            key = "; ".join(sorted(entry.strip() for entry in listed.split(";")))
            for name, column in zip(names[1:], values[1:], strict=True):
                # Without the run's number, a sweep has few names, and each is parsed once.
                if curve := settings.curve(re.sub(r" \(\d+\)| \([^()]*=[^()]*\)", "", name)):
                    repeat = seen[key, curve.signal, curve.part]
                    seen[key, curve.signal, curve.part] += 1
                    run = runs.setdefault((key, repeat), _Gathered(place, frequency_thz))
                    if len(run.frequency_thz) != len(column) or (
                        np.abs(run.frequency_thz - frequency_thz).max() > 1e-6 * frequency_thz.max()
                    ):
                        raise InputError(
                            f"{place}: {name} has other frequencies than the same run's curve at "
                            f"{run.place}. Is the file cut short? Export it again."
                        )
                    run.parts.append((curve, column.copy()))
    for key, repeat in list(runs):
        run = runs.pop((key, repeat))
        signals = complex_signals(run.parts, run.place, settings.phase_unit, settings.decibels)
        yield Run(run.place, parse_parameters(key), run.frequency_thz, signals, engineering=True)
