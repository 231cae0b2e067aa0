"""What a column's, curve's or array's name says it holds, and joining such parts into complex values."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from metalith_core.errors import InputError

_SIDE = r"(zmax|zmin|floquetport\d+)[(:_ ]?(\d+)\)?"
FLOQUET = re.compile(rf"s?\(?{_SIDE}[,_ ]*{_SIDE}")
NUMBERED = re.compile(r"(?<![a-z])s[(_]?(?:(\d+) ?[,_] ?(\d+)|(\d)(\d))(?!\d)")
_JONES = re.compile(r"[tr][xy][xy]")
_WORDS = {
    "decibels": ("db", "db20"),
    "phase": ("phase", "pha", "arg", "ang", "cang", "angle", "deg", "degrees", "°", "rad", "radians"),
    "re": ("re", "real"),
    "im": ("im", "imag", "imaginary"),
    "magnitude": ("mag", "magnitude", "abs", "amp", "amplitude"),
}
_ALL_WORDS = [word for words in _WORDS.values() for word in words]
_FILLERS = ("part", "in", "linear", "lin")


@dataclass(frozen=True)
class Curve:
    name: str
    signal: str  # such as txx, s2,1 or zmax(1),zmin(1)
    part: str  # a key of _WORDS, or "complex"
    phase_unit: str = ""


def floquet_name(side_out: str, mode_out: int | str, side_in: str, mode_in: int | str) -> str:
    return f"{side_out}({mode_out}),{side_in}({mode_in})"


def _take_apart(name: str) -> tuple[str, list[str]]:
    """The signal, and the words that are left."""
    text = name.casefold().replace("|", " abs ")
    found = FLOQUET.search(text) or NUMBERED.search(text)
    if found:  # CST follows the name with the run, as in (7) or (angle=3)
        text = text[: found.start()] + " " + re.sub(r"\([^()]*=[^()]*\)", "", text[found.end() :])
    else:
        text = re.sub(r"[tr][xy]{2}", r" \g<0> ", text) if re.fullmatch(r"[a-z]+", text) else text
    words = re.findall(r"[^\W_]+|°", text)
    if found and found.re is FLOQUET:
        return floquet_name(*found.groups()), words
    if found:
        return "s{},{}".format(*filter(None, found.groups())), words
    signal = "".join(word for word in words if word not in (*_ALL_WORDS, *_FILLERS))
    return {"tx": "txx", "ty": "tyy"}.get(signal, signal), words


def shown(signal: str) -> str:
    """As the solvers spell it."""
    spelled = signal.replace("zm", "Zm").replace("floquetport", "FloquetPort").removeprefix("s")
    return f"S{spelled}" if "," in signal else signal


def signal_name(name: str) -> str:
    """One spelling for `S21` and `S2,1`, or for `t_xx` and `Txx`."""
    return _take_apart(name)[0]


@lru_cache(maxsize=4096)
def parse_curve(name: str, named_signals: tuple[str, ...]) -> Curve | None:
    """None if it is no S-parameter, no entry of a Jones matrix, and none that the user named."""
    signal, words = _take_apart(name)
    if not ("," in signal or _JONES.fullmatch(signal) or signal in named_signals):
        return None
    part = next((part for part, own in _WORDS.items() if set(own) & set(words)), "complex")
    unit = "deg" if {"deg", "degrees", "°"} & set(words) else "rad" if {"rad", "radians"} & set(words) else ""
    return Curve(name, signal, part, unit)


def complex_signals(
    parts: Iterable[tuple[Curve, np.ndarray]], place: str, phase_unit: str | None, decibels: bool
) -> dict[str, np.ndarray]:
    """Each signal as complex values. One without a phase is left real, for whoever needs it to refuse."""
    held: dict[str, dict[str, tuple[Curve, np.ndarray]]] = {}
    for curve, values in parts:
        other, _ = held.setdefault(curve.signal, {}).setdefault(curve.part, (curve, values))
        if other is not curve:
            raise InputError(f"{place}: {other.name} and {curve.name} hold the same quantity. Keep one.")
        if values.shape != next(iter(held[curve.signal].values()))[1].shape:
            raise InputError(f"{place}: {curve.name} has shape {values.shape}, unlike its other part.")
    return {signal: _joined(own, place, phase_unit, decibels) for signal, own in held.items()}


def _joined(
    parts: dict[str, tuple[Curve, np.ndarray]], place: str, phase_unit: str | None, decibels: bool
) -> np.ndarray:
    if "complex" in parts and np.iscomplexobj(parts["complex"][1]):
        return parts["complex"][1]
    if "re" in parts and "im" in parts:
        return parts["re"][1] + 1j * parts["im"][1]
    curve, size = parts.get("decibels") or parts.get("magnitude") or next(iter(parts.values()))
    if curve.part == "decibels" or (curve.part == "magnitude" and decibels):
        size = 10 ** (size / 20)
    elif curve.part != "magnitude":
        return np.abs(size) if curve.part != "phase" else np.zeros(size.shape)
    elif (size < 0).any():
        raise InputError(
            f"{place}: {curve.name} holds {np.nanmin(size):g}, but a magnitude cannot be negative. "
            "If the values are in dB, pass --decibels."
        )
    if "phase" not in parts:
        return size
    curve, phase = parts["phase"]
    if not (unit := curve.phase_unit or phase_unit):
        raise InputError(f"{place}: {curve.name} has no unit. Give --phase-unit deg or --phase-unit rad.")
    return size * np.exp(1j * (np.radians(phase) if unit == "deg" else phase))
