"""Validating designs through the served model and, if asked, the Maxwell solver. Never imports torch."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from metalith.fabrication import room_um
from metalith.folder import REPORT_FILE, Design, find_designs
from metalith.full_wave import FullWaveCheck
from metalith.limits import misses, target_misses
from metalith.problem import plain
from metalith.summary import metrics_head
from metalith.tolerance import estimate_yield
from metalith_client import Models
from metalith_core.card import Card
from metalith_core.errors import InputError
from metalith_core.files import PathLike
from metalith_core.library import Library
from metalith_core.solvable import refuse_unsolvable

TRIALS, MAX_TRIALS = 100, 100_000
BAND_POINTS = 19


def matching_card(models: Models, library: Library) -> Card:
    """The served model's card, if its library is this one."""
    card = models.card()
    if card.library != library:
        raise InputError(
            f"The model's cell library ({card.cell_library.name}) is not the design's ({library.name}), "
            "or differs from it in detail. Choose the model that the design was made with, by --model."
        )
    return card


def transmission(design: Design, models: Models) -> np.ndarray:
    """The t of a design's cells, (N, channel)."""
    (distinct, which), channels = design.distinct, design.problem.channels
    return channels.pick(models.spectra(distinct, channels.frequency_thz).t)[which]


def validate(
    design: Design | PathLike,
    models: Models,
    *,
    trials: int = TRIALS,
    seed: int = 0,
    solver: bool = False,
    coupling: str | None = None,
) -> dict[str, Any]:
    """A design's figures, yield and response across the band, in the form of `metrics.json`.

    "misses" lists the limits of its spec that it misses. `solver` adds, and judges too, the figures with
    each cell's t from the Maxwell solver. `coupling` is by default the kind that the design was made with.
    """
    if not 0 <= trials <= MAX_TRIALS:
        raise InputError(f"trials is {trials}. Give 0 to {MAX_TRIALS}.")
    design = design if isinstance(design, Design) else Design.load(design)
    problem, spec = design.problem, design.problem.spec
    card = matching_card(models, problem.library)
    t, design = transmission(design, models), design.coupled(coupling)
    figures = design.figures(t)
    metrics: dict[str, Any] = metrics_head(spec, figures, "fdtd" if design.coupling else "none") | {
        "weights_sha256": card.weights_sha256,
        "model_test_mse": card.test_error.get("mse"),
        "fabrication": estimate_yield(design, models, t, trials, seed) if trials else None,
        "band": band_response(design, models),
    }
    missed = target_misses(spec, figures) + _broken_rules(design)
    if (least := spec.limits.min_yield) is not None:
        made = metrics["fabrication"] or {"yield": None, "reason": "no trials were run"}
        if made["yield"] is None:
            missed.append(f"min_yield cannot be checked: {made['reason']}")
        else:
            missed += misses({"yield": made["yield"]}, {"min_yield": least})
    if solver:
        metrics["solver"] = solver_check(design, t)
        missed += target_misses(spec, metrics["solver"]["targets"], ", by the solver")
    return metrics | {"misses": missed}


def validate_all(
    folders: Iterable[PathLike] | PathLike,
    models: Models,
    *,
    report: bool = False,
    coupling: str | None = None,
    full_wave: FullWaveCheck | None = None,
    **options: Any,
) -> Iterator[dict[str, Any]]:
    """`validate` on every design in or under the folders, with its "folder". A broken one has an "error".

    `report` replaces each design's report with one of these results. `full_wave` solves each with Meep,
    holds those figures to the limits too, and writes them into its folder.
    """
    found = find_designs([folders] if isinstance(folders, PathLike) else folders)
    models.card()  # a missing model is no fault of any one design
    for folder in found:
        try:
            design = Design.load(folder).coupled(coupling)
            metrics = validate(design, models, coupling=coupling, **options)
            if full_wave:
                metrics["full_wave"] = full_wave(design, transmission(design, models), folder)
                metrics["misses"] += metrics["full_wave"]["misses"]
        except InputError as error:
            message = str(error) if str(folder) in str(error) else f"{folder}: {error}"
            yield {"folder": str(folder), "error": message}
            continue
        if report:
            from metalith.report import write_report

            checked = replace(design, metrics=metrics | {"design": design.metrics.get("design")})
            write_report(checked, transmission(design, models), folder / REPORT_FILE)
        yield {"folder": str(folder)} | metrics


def band_response(design: Design, models: Models) -> dict[str, Any]:
    """Each target's figures under light from across the library's band, always cell by cell."""
    problem, (distinct, which) = design.problem, design.distinct
    band, lattice = problem.library.band, problem.lattice
    even = np.linspace(band.start_thz, band.stop_thz, min(BAND_POINTS, band.count)).round(9)
    frequencies = np.union1d(even, problem.channels.frequency_thz).tolist()
    t, targets = models.spectra(distinct, frequencies).t, []
    for goal in problem.goals:
        rows = []
        for index, frequency in enumerate(frequencies):
            leaving = problem.leaving(t[which, "xy".index(goal.target.polarization), index, None])[0]
            moved = goal.at(frequency, lattice)
            rows.append(plain(moved.measure.figures(moved.field(leaving), lattice.incident_mm2)))
        targets.append({name: [row[name] for row in rows] for name in rows[0]})
    return {"coupling": "none", "frequency_thz": frequencies, "targets": targets}


def solved_transmission(design: Design, deeper_um: float = 0.0, wafer_um: float | None = None) -> np.ndarray:
    """As `transmission`, from the Maxwell solver. Cells that repeat are solved once."""
    from metalith_optics.solver import solve_cells

    (distinct, which), library, channels = design.distinct, design.problem.library, design.problem.channels
    refuse_unsolvable(library)
    assert library.stack
    library = replace(library, stack=replace(library.stack, height_um=library.stack.height_um + deeper_um))
    return channels.pick(solve_cells(library, distinct, channels.frequency_thz, wafer_um=wafer_um).t)[which]


def solver_check(design: Design, predicted: np.ndarray) -> dict[str, Any]:
    """The figures from the solver: as designed, etched too shallow and too deep, and on a real wafer."""
    problem, t = design.problem, solved_transmission(design)
    assert problem.library.stack
    height, depth, wafer = (
        problem.library.stack.height_um,
        problem.process.depth_error_um,
        problem.process.wafer_um,
    )
    return {
        "targets": design.figures(t),
        "model_error_rms": float(np.sqrt(np.mean(np.abs(t - predicted) ** 2))),
        "depth": [
            {"error_um": error, "targets": design.figures(t, solved_transmission(design, error))}
            for error in (-depth, depth)
        ],
        "wafer": {
            "thickness_um": wafer,
            "targets": design.figures(t, solved_transmission(design, wafer_um=wafer - height)),
        },
    }


def _broken_rules(design: Design) -> list[str]:
    """Cells that the spec's classes or smallest feature forbid, as after an edit to either file."""
    cells, library = design.cells, design.problem.library
    broken = ~np.isin(cells.class_index, design.problem.process.classes)
    if feature := design.problem.spec.fabrication.min_feature_um:
        narrowest = np.minimum(cells.sizes_um, room_um(library)[cells.class_index] - cells.sizes_um)
        broken |= ((narrowest < feature * (1 - 1e-5)) & library.used[cells.class_index]).any(axis=1)
    if not broken.any():
        return []
    first = cells.place(int(broken.argmax()))
    return [f"{broken.sum()} cells break the spec's classes or min_feature_um, first {first}"]
