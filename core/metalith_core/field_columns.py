"""What the header of a field table says about its columns."""

import csv
import math
import re
from dataclasses import dataclass

from metalith_core.errors import InputError
from metalith_core.tables import as_number
from metalith_core.units import FREQUENCIES_THZ, LENGTHS_UM, spelled, tidy

_UNITS = {
    **{axis: {"": 1.0} | {unit: tidy(um / 1000) for unit, um in LENGTHS_UM.items()} for axis in "xyz"},
    "frequency": {unit: tidy(1000 * thz) for unit, thz in FREQUENCIES_THZ.items()},
    "phase": {"deg": math.pi / 180, "rad": 1.0},
}
_WORDS = {
    "re": ("re", "real"),
    "im": ("im", "imag", "imaginary"),
    "amplitude": ("amplitude", "amp", "magnitude", "mag", "abs"),
    "intensity": ("intensity", "power"),
    "phase": ("phase", "arg", "angle"),
    "frequency": ("frequency", "freq", "f"),
}
_ROLES = {word: role for role, words in _WORDS.items() for word in words}


@dataclass(frozen=True)
class Column:
    index: int
    name: str
    role: str  # x, y, z, frequency, re, im, amplitude, decibels, intensity, phase; or empty
    signal: str = ""  # which field it is a part of, such as "ex" or "s21"
    unit: str = ""

    def scale(self, place: str) -> float:
        """To mm, GHz or radians."""
        units = _UNITS.get(self.role, {self.unit: 1.0})
        if self.unit not in units:
            raise InputError(
                f"{place}: column {self.name!r} has no known unit. "
                f"Put one of {', '.join(filter(None, units))} in brackets after its name."
            )
        return units[self.unit]


def delimiter_of(header: str) -> str | None:
    return next((mark for mark in ";\t," if mark in header.strip()), None)


def split(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return re.findall(r"[^\s\[(]+(?:\s*[\[(][^\])]*[\])])*", line)  # a unit stays with its name
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _column(index: int, name: str) -> Column:
    spaced = re.sub(r"(?<=[a-z])(Re|Im)\b", r" \1", name).casefold()
    spaced = re.sub(r"\b([eh][xyz])(re|im)\b", r"\1 \2", spaced)
    words = [spelled(word) for word in re.findall(r"[^\W_]+|°", spaced)]
    if words and words[0] in ("x", "y", "z"):
        unit = " ".join(word for word in words[1:] if word not in ("pos", "position"))
        return Column(index, name, words[0], unit=unit)
    role = next((_ROLES[word] for word in words if word in _ROLES), "")
    if role in ("", "amplitude", "intensity") and any(word in ("db", "dbm", "dbv") for word in words):
        role = "decibels"
    signal = next((word for word in words if re.fullmatch(r"[eh][xyz]|s\d\d", word)), "")
    unit = next((word for word in words if word in _UNITS.get(role, ())), "")
    return Column(index, name, role, signal, unit)


def columns_of(header: str) -> list[Column]:
    """A scanner heads a real and an imaginary column with each frequency, in Hz: that is their signal."""
    names = split(header.lstrip("#% "), delimiter_of(header))
    columns: list[Column] = []
    for index, name in enumerate(names):
        if as_number(name) is None:
            columns.append(_column(index, name))
        else:
            second = bool(columns) and (columns[-1].name, columns[-1].role) == (name, "re")
            columns.append(Column(index, name, "im" if second else "re", name, "hz"))
    return columns
