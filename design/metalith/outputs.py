"""Writing a design's folder."""

import re
from collections.abc import Callable
from pathlib import Path

from metalith.coupling import COUPLING_FILE
from metalith.folder import CELLS_FILE, METRICS_FILE, REPORT_FILE, Design
from metalith.layout import has_shapes, write_gds
from metalith.solid import triangle_count, write_stl
from metalith.spec_file import copy_spec
from metalith.validation import transmission
from metalith_client import Models
from metalith_core.errors import InputError
from metalith_core.fields import Field
from metalith_core.files import PathLike, refuse_existing, whole_folder, write_json

LAYOUTS: dict[str, Callable[[Design, PathLike], None]] = {".gds": write_gds, ".stl": write_stl}
OPTIONAL_FILES = (
    r"layout\.(gds|stl)|field_\d+(_surface)?\.(npz|mat)|coupling\.npz|full_wave(\.json|_\d+(_surface)?\.npz)"
)
MAX_UNASKED_TRIANGLES = 1_000_000  # 50 MB; `metalith layout` writes a larger solid


def write_outputs(design: Design, models: Models, folder: PathLike, overwrite: bool = False) -> None:
    from metalith.report import write_report

    problem, t = design.problem, transmission(design, models)
    with whole_folder(folder, overwrite) as scratch:
        copy_spec(problem.spec, scratch)
        design.card.write(scratch)
        design.cells.write(scratch / CELLS_FILE)
        write_json(scratch / METRICS_FILE, design.metrics)
        if design.coupling:
            design.coupling.write(scratch / COUPLING_FILE)
        if has_shapes(problem.library):
            write_gds(design, scratch / "layout.gds")
            if problem.library.stack and triangle_count(design) <= MAX_UNASKED_TRIANGLES:
                write_stl(design, scratch / "layout.stl")
        for number, (field, surface) in enumerate(problem.views(design.leaving(t)), 1):
            _write_field(field, scratch / f"field_{number}")
            _write_field(surface, scratch / f"field_{number}_surface")
        write_report(design, t, scratch / REPORT_FILE)
        written = {path.name for path in scratch.iterdir()}
    # A mask or a field left from the design that was replaced would pass for this one's.
    for path in Path(folder).iterdir():
        if path.name not in written and re.fullmatch(OPTIONAL_FILES, path.name):
            path.unlink()


def _write_field(field: Field, stem: Path) -> None:
    from scipy.io import savemat

    field.write(stem.with_suffix(".npz"))
    savemat(stem.with_suffix(".mat"), vars(field) | {"format_version": 1})


def write_layout(folder: PathLike, output: PathLike, overwrite: bool = False) -> None:
    """A design's mask (`.gds`) or solid (`.stl`), by the `[layout]` of its spec as that now stands."""
    if (writer := LAYOUTS.get(Path(output).suffix.lower())) is None:
        raise InputError(f"{output}: a layout is written as .gds or .stl. Use one of those endings.")
    refuse_existing(output, overwrite)
    writer(Design.load(folder), output)
