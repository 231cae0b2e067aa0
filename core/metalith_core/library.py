"""A cell library: the lattice, the band, the layer stack and the classes of cell. Lengths in µm."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

SPEED_OF_LIGHT_UM_THZ = 299.792458

Range = tuple[float, float]


@dataclass(frozen=True)
class Parameter:
    """One size of a class. Models know the `trained_um` range; designs keep to `design_um` inside it."""

    name: str
    design_um: Range
    trained_um: Range


@dataclass(frozen=True)
class Shape:
    """One pillar, centred at `center_um` from the cell's centre, with the named parameters as its widths."""

    kind: Literal["rectangle", "ellipse"]
    center_um: tuple[float, float]
    size_x: str
    size_y: str


@dataclass(frozen=True)
class CellClass:
    """`symmetries` lists the moves that keep the spectrum: "shift", "mirror", "transpose" (swaps x and y)."""

    name: str
    parameters: tuple[Parameter, ...]
    shapes: tuple[Shape, ...]
    symmetries: tuple[str, ...] = ()


@dataclass(frozen=True)
class Stack:
    """Pillars in air on a half-space, lit from that half-space."""

    height_um: float
    pillar_permittivity: float
    substrate_permittivity: float
    pillar_loss_tangent: float = 0.0
    material: str = ""

    @property
    def largest_index(self) -> float:
        """Of refraction, in the pillars or the substrate."""
        return max(self.pillar_permittivity, self.substrate_permittivity) ** 0.5


@dataclass(frozen=True)
class Band:
    """Evenly spaced frequencies, both ends included."""

    start_thz: float
    stop_thz: float
    count: int


@dataclass(frozen=True)
class Library:
    """`parameters` orders the sizes in a model's input. `stack` is None when an import did not give it."""

    name: str
    period_um: float
    band: Band
    parameters: tuple[str, ...]
    classes: tuple[CellClass, ...]
    stack: Stack | None = None

    @cached_property
    def frequency_thz(self) -> np.ndarray:
        return np.linspace(self.band.start_thz, self.band.stop_thz, self.band.count)

    @cached_property
    def diffraction_thz(self) -> np.ndarray:
        """Where in the band a diffraction order opens, in the substrate or in air; empty without a stack."""
        if self.stack is None:
            return np.empty(0)
        orders = np.hypot(*np.mgrid[:8, :8]) * SPEED_OF_LIGHT_UM_THZ / self.period_um
        opens = np.unique([orders, orders / self.stack.substrate_permittivity**0.5])
        return opens[(opens > self.band.start_thz) & (opens < self.band.stop_thz)]

    @cached_property
    def class_names(self) -> tuple[str, ...]:
        return tuple(cell_class.name for cell_class in self.classes)

    @property
    def input_size(self) -> int:
        return len(self.classes) + len(self.parameters)

    @cached_property
    def design_um(self) -> np.ndarray:
        """Lowest and highest sizes in a design, (2, class, parameter); both 0 where unused."""
        return self._limits("design_um")

    @cached_property
    def trained_um(self) -> np.ndarray:
        """Lowest and highest sizes that a model answers for, as `design_um`."""
        return self._limits("trained_um")

    @cached_property
    def used(self) -> np.ndarray:
        """Whether each class has each parameter, (class, parameter)."""
        return self.trained_um[1] > 0

    def _limits(self, which: str) -> np.ndarray:
        limits = np.zeros((2, len(self.classes), len(self.parameters)))
        for index, cell_class in enumerate(self.classes):
            for parameter in cell_class.parameters:
                limits[:, index, self.parameters.index(parameter.name)] = getattr(parameter, which)
        return limits

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Library":
        """The inverse of `to_dict`, for cards and data sets."""

        def tuples(fields: dict[str, Any]) -> dict[str, Any]:
            return {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}

        classes = tuple(
            CellClass(
                entry["name"],
                tuple(Parameter(**tuples(parameter)) for parameter in entry["parameters"]),
                tuple(Shape(**tuples(shape)) for shape in entry["shapes"]),
                tuple(entry["symmetries"]),
            )
            for entry in stored["classes"]
        )
        stack = stored["stack"] and Stack(**stored["stack"])
        band = Band(**stored["band"])
        return cls(stored["name"], stored["period_um"], band, tuple(stored["parameters"]), classes, stack)
