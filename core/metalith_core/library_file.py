"""The built-in cell library."""

from functools import cache

from metalith_core.library import Band, CellClass, Library, Parameter, Shape, Stack


@cache
def silicon_library() -> Library:
    """The nine classes of all-silicon terahertz cells."""
    period, classes = 200.0, []
    for ny in (1, 2, 3):
        for nx in (1, 2, 3):
            parameters, shapes = [], []
            for row in range(ny):
                for column in range(nx):
                    for axis, count in (("x", nx), ("y", ny)):
                        top = round(period / count - 20, 6)
                        parameters.append(
                            Parameter(f"w{axis}{row}{column}_um", (20.0, top), (16.0, round(top + 4, 6)))
                        )
                    center = tuple(
                        round(period * ((i + 0.5) / n - 0.5), 6) for i, n in ((column, nx), (row, ny))
                    )
                    shapes.append(
                        Shape(
                            "rectangle", (center[0], center[1]), f"wx{row}{column}_um", f"wy{row}{column}_um"
                        )
                    )
            classes.append(
                CellClass(f"{nx}x{ny}", tuple(parameters), tuple(shapes), ("shift", "mirror", "transpose"))
            )
    names = tuple(f"w{axis}{row}{column}_um" for row in range(3) for column in range(3) for axis in "xy")
    stack = Stack(200.0, 11.68, 11.68, 0.0, "high-resistivity silicon")
    return Library("silicon-thz", period, Band(0.3, 1.2, 1001), names, tuple(classes), stack)
