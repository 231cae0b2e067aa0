"""Whether the solvers can take a library: separate rectangles, of a known height and material."""

from itertools import combinations

import numpy as np

from metalith_core.errors import InputError
from metalith_core.library import Library


def refuse_unsolvable(library: Library) -> None:
    if library.stack is None:
        raise InputError(f"The library {library.name} gives no height or materials, so it cannot be solved.")
    for cell_class in library.classes:
        if {shape.kind for shape in cell_class.shapes} != {"rectangle"}:
            raise InputError(
                f"The solver takes rectangular pillars only, and class {cell_class.name} has others."
            )
        # The solvers would count a shared area twice. A mask may have overlaps.
        largest = {parameter.name: parameter.trained_um[1] for parameter in cell_class.parameters}
        for (i, a), (j, b) in combinations(enumerate(cell_class.shapes, 1), 2):
            reach = np.add([largest[a.size_x], largest[a.size_y]], [largest[b.size_x], largest[b.size_y]]) / 2
            if (np.abs(np.subtract(a.center_um, b.center_um)) < reach * (1 - 1e-6)).all():
                raise InputError(
                    f"In class {cell_class.name} of the library {library.name}, shapes {i} and {j} overlap "
                    "at their largest sizes. The solver takes separate pillars: lower the limits, or move "
                    "one."
                )
