"""A finished design, and the folder that holds it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from metalith.coupling import COUPLING_FILE, Coupling, choose_coupling
from metalith.problem import Problem
from metalith.spec_file import SPEC_FILE, read_spec
from metalith_core.card import Card
from metalith_core.cells import Cells
from metalith_core.errors import InputError
from metalith_core.files import SCRATCH, PathLike, read_json
from metalith_optics.surface import Surface

CELLS_FILE, METRICS_FILE, REPORT_FILE = "cells.csv", "metrics.json", "report.html"


@dataclass(frozen=True, eq=False)
class Design:
    problem: Problem
    card: Card  # of the model that it was designed with
    cells: Cells  # in the order of the lattice's `position_um`, and of the library's parameters
    metrics: dict[str, Any]  # as in metrics.json
    coupling: Coupling | None = None  # without one, its figures are cell by cell

    @classmethod
    def load(cls, folder: PathLike) -> "Design":
        """The design that `metalith design` wrote there, with any edits to its spec or its cells."""
        folder = Path(folder)
        if not (folder / CELLS_FILE).is_file():
            raise InputError(f"{folder}: has no {CELLS_FILE}. Give a folder that `metalith design` wrote.")
        card = Card.read(folder)
        problem = Problem.of(read_spec(folder / SPEC_FILE), card.cell_library)
        cells = problem.lattice.ordered(Cells.read(folder / CELLS_FILE).checked(problem.library))
        stored = Coupling.read(folder / COUPLING_FILE) if (folder / COUPLING_FILE).exists() else None
        coupling = stored if stored and stored.fits(problem, cells) else None
        return cls(problem, card, cells, read_json(folder / METRICS_FILE), coupling)

    def coupled(self, kind: str | None = None) -> "Design":
        """The design with that kind of coupling, by default its own. It is solved only if it has changed."""
        kind = kind or self.metrics.get("coupling", "none")
        if kind != "none" and self.coupling and self.coupling.fits(self.problem, self.cells):
            return self
        solved = choose_coupling(self.problem, kind, with_gradient=False)[0] != "none"
        return replace(self, coupling=Coupling.solve(self.problem, self.cells) if solved else None)

    @cached_property
    def surface(self) -> Surface:
        return self.problem.surface(self.cells.class_index)

    def leaving(self, t: np.ndarray, made: np.ndarray | None = None) -> np.ndarray:
        """The field that leaves the surface (channel, y, x), from its cells' t (N, channel).

        `made` is their t after some change, such as size errors, which is taken to leave the coupling alone.
        """
        if self.coupling is None:
            return self.problem.leaving(t if made is None else made)
        leaving = self.coupling.leaving * self.surface.correction(self.coupling.endless, t)
        return leaving if made is None else leaving * self.surface.change(t, made)

    def figures(self, t: np.ndarray, made: np.ndarray | None = None) -> list[dict[str, float]]:
        return self.problem.score(self.leaving(t, made))

    @cached_property
    def distinct(self) -> tuple[Cells, np.ndarray]:
        """Each different cell once, and for every site its row there."""
        table = np.ascontiguousarray(np.c_[self.cells.class_index, self.cells.sizes_um])
        rows = table.view(f"V{table.strides[0]}")[:, 0]
        _, first, which = np.unique(rows, return_index=True, return_inverse=True)
        return self.cells[first], which


def find_designs(folders: Iterable[PathLike]) -> list[Path]:
    """Each folder that is a design, and the designs at any depth in the others."""
    found = []
    for folder in map(Path, folders):
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder. Give one that `metalith design` wrote.")
        # Either file marks a design, so that one which has lost the other is reported, not passed over.
        marks = [*folder.rglob(SPEC_FILE), *folder.rglob(CELLS_FILE)]
        inside = {
            mark.parent
            for mark in marks
            if (mark.parent == folder and mark.name == CELLS_FILE) or mark.with_name(METRICS_FILE).exists()
        }
        inside = {path for path in inside if not path.name.startswith(SCRATCH)}
        if not inside:
            raise InputError(f"{folder}: holds no design. Give a folder that `metalith design` wrote.")
        found += [folder] if folder in inside else sorted(inside)
    return list(dict.fromkeys(found))
