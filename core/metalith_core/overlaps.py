"""Whether a library's shapes stay apart."""

from itertools import combinations

import numpy as np

from metalith_core.errors import InputError
from metalith_core.library import Library


def refuse_overlaps(library: Library) -> None:
    """For the solver, whose integrals would count a shared area twice. A mask may have overlaps."""
    for cell_class in library.classes:
        largest = {parameter.name: parameter.trained_um[1] for parameter in cell_class.parameters}
        for (i, a), (j, b) in combinations(enumerate(cell_class.shapes, 1), 2):
            reach = np.add([largest[a.size_x], largest[a.size_y]], [largest[b.size_x], largest[b.size_y]]) / 2
            if (np.abs(np.subtract(a.center_um, b.center_um)) < reach * (1 - 1e-6)).all():
                raise InputError(
                    f"In class {cell_class.name} of the library {library.name}, shapes {i} and {j} overlap "
                    "at their largest sizes. The solver takes separate pillars: lower the limits, or move "
                    "one."
                )
