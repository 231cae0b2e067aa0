"""A Maxwell solver for periodic layers of rectangular pillars at normal incidence."""

from metalith_optics.solver.cells import DEFAULT_ORDER, check_solvable, solve_cells, usable_cores

__all__ = ["DEFAULT_ORDER", "check_solvable", "solve_cells", "usable_cores"]
