"""What every reader yields, and what the user may say that the files do not."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from metalith_core.errors import InputError
from metalith_core.library import Library
from metalith_core.tables import as_number
from metalith_core.units import split_unit, to_thz
from metalith_training.sweeps.curves import Curve, parse_curve, signal_name

ANGLE_OF_INCIDENCE = re.compile(
    r"(scan|inc\w*)?_?theta_?(scan|inc\w*)?|aoi|.*inciden.*angle|angle.*inciden.*"
)
AZIMUTH = re.compile(r"(scan|inc\w*)?_?phi_?(scan|inc\w*)?")
LABELS = ("", "cell", "run", "run id", "run_id", "id", "index", "mesh pass", "format_version")


class Value(NamedTuple):
    name: str  # as the file spells it
    value: float | str
    unit: str = ""


@dataclass(frozen=True)
class Settings:
    """The options of `metalith import`; `docs/importing.md` explains them."""

    library: Library | None = None
    period: float | None = None  # in `unit`
    size_x: str | None = None
    size_y: str | None = None
    unit: str | None = None
    shape: Literal["rectangle", "ellipse"] = "rectangle"
    cell_class: str | None = None
    txx: str | None = None
    tyy: str | None = None
    time_convention: Literal["physics", "engineering"] | None = None
    frequency_unit: str | None = None
    phase_unit: Literal["deg", "rad"] | None = None
    decibels: bool = False
    axes: Sequence[str] = ()
    where: Mapping[str, float] = field(default_factory=dict)
    ignore: Sequence[str] = ()
    seed: int = 0

    @cached_property
    def named_signals(self) -> tuple[str, ...]:
        return tuple(signal_name(name) for name in (self.txx, self.tyy) if name)

    @cached_property
    def sizes(self) -> tuple[str, ...]:
        """The names, as `split_unit` gives them, of the parameters that are sizes."""
        names = self.library.parameters if self.library else filter(None, (self.size_x, self.size_y))
        return tuple(split_unit(name)[0] for name in names)

    def identifies(self, name: str) -> bool:
        """Whether rows that differ in this parameter are certainly of different runs."""
        chosen = {split_unit(key)[0] for key in self.where}
        angle = ANGLE_OF_INCIDENCE.fullmatch(name) or AZIMUTH.fullmatch(name)
        return name in (*self.sizes, *chosen, "class") or bool(angle)

    def curve(self, name: str) -> Curve | None:
        return parse_curve(name, self.named_signals)


@dataclass(frozen=True, eq=False)
class Run:
    """One solve, as its file gives it."""

    place: str
    parameters: Mapping[str, Value]  # by the names that `split_unit` gives
    frequency_thz: np.ndarray  # (F,), in any order
    signals: Mapping[str, np.ndarray]  # complex (F,), by `signal_name`
    engineering: bool = False  # whether the format implies exp(+jωt)
    note: str = ""


def _parse_value(text: str) -> tuple[float | str, str]:
    """`40`, `0.5mm` and `"40 um"`; anything else stays text."""
    text = text.strip().strip("\"'")
    if (number := as_number(text)) is not None:
        return number, ""
    found = re.fullmatch(r"(.*\d\.?)\s*(\D+)", text)
    if found and (number := as_number(found[1])) is not None:
        return number, split_unit(f"value {found[2]}")[1] or found[2]
    return text, ""


def parse_parameters(listed: str) -> dict[str, Value]:
    """CST's `a=1; b=2`."""
    pairs = (entry.partition("=") for entry in listed.split(";"))
    return dict(named(key, text) for key, equals, text in pairs if equals)


def named(key: str, given: float | str) -> tuple[str, Value]:
    """An entry of `Run.parameters`. A unit may end the parameter's name, or follow its value."""
    name, unit = split_unit(key)
    value, own_unit = _parse_value(given) if isinstance(given, str) and name != "class" else (given, "")
    return name, Value(key.strip(), value, own_unit or unit)


def is_frequency(name: str) -> bool:
    return split_unit(name)[0] in ("frequency", "frequencies", "freq", "freqs", "f", *_WAVELENGTHS)


_WAVELENGTHS = ("wavelength", "wavelengths", "lambda", "lambda0", "wl", "λ")


def frequency_name(names: Sequence[str]) -> str | None:
    """Of several, one that states its unit; a bare `f` may well be a focal length or a fill factor."""
    return min(
        filter(is_frequency, names), key=lambda name: (not split_unit(name)[1], -len(name)), default=None
    )


def frequencies_thz(name: str, values: np.ndarray, settings: Settings, place: str) -> np.ndarray:
    if unit := split_unit(name)[1]:
        return to_thz(values, unit, f"{place}: the unit of {name}")
    if not settings.frequency_unit:
        raise InputError(f"{place}: {name} has no unit. Give it with --frequency-unit, such as GHz or nm.")
    converted = to_thz(values, settings.frequency_unit, "--frequency-unit")
    if settings.frequency_unit.lower().endswith("hz") == (split_unit(name)[0] in _WAVELENGTHS):
        raise InputError(f"{place}: {name} cannot be in {settings.frequency_unit}. Change --frequency-unit.")
    return converted
