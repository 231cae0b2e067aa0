"""CPU time and peak memory of `metalith import` for 5,000 and 50,000 cells, and of a large cell table.

The sweeps are made-up smooth curves: only their size matters here. Needs a Unix, for `os.wait4`.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

GHZ = np.linspace(600, 1000, 21)
OPTIONS = ["--period", "200", "--size-x", "L_x", "--size-y", "L_y", "--unit", "um"]
PORTS = "".join(
    f'! Touchstone port {number} = CST MWS port {side} ("") mode {mode}\n'
    for number, (side, mode) in enumerate([("Zmax", 1), ("Zmax", 2), ("Zmin", 1), ("Zmin", 2)], 1)
)


def cells(count: int) -> Iterator[tuple[float, float, np.ndarray]]:
    for x, y in np.random.default_rng(0).uniform(20, 180, (count, 2)).round(4).tolist():
        yield x, y, 0.9 * np.exp(-1j * np.outer([x, y], GHZ) / 4e4)


def rows(line: str, *columns: np.ndarray) -> str:
    return (line * len(GHZ)) % tuple(np.column_stack(columns).ravel().tolist())


def touchstone(folder: Path, count: int) -> None:
    line = "%g 0.1 0.2 0 0 %f %f 0 0\n0 0 0.1 0.2 0 0 %f %f\n%f %f 0 0 0.1 0.2 0 0\n0 0 %f %f 0 0 0.1 0.2\n"
    for index, (x, y, (txx, tyy)) in enumerate(cells(count)):
        header = f"! Parameters = {{L_x={x}; L_y={y}}}\n{PORTS}# GHz S RI R 0\n"
        (folder / f"{index}.s4p").write_text(
            header + rows(line, GHZ, *[tyy.real, tyy.imag, txx.real, txx.imag] * 2)
        )


def cst_text(folder: Path, count: int) -> None:
    with (folder / "sweep.txt").open("w") as file:
        for index, (x, y, t) in enumerate(cells(count)):
            for mode, own in zip((2, 1), t, strict=True):
                for part, values in (("Real Part", own.real), ("Imaginary Part", own.imag)):
                    file.write(
                        f'#Parameters = {{L_x={x}; L_y={y}}}\n#"Frequency / GHz"\t'
                        f'"SZmax({mode}),Zmin({mode}) ({index}) [{part}]"\n#---\n'
                        + rows("%g\t%f\n", GHZ, values)
                    )


def table(folder: Path, count: int) -> None:
    with (folder / "sweep.csv").open("w") as file:
        file.write("L_x,L_y,frequency_ghz,txx_re,txx_im,tyy_re,tyy_im\n")
        for x, y, (txx, tyy) in cells(count):
            file.write(rows(f"{x},{y},%g,%f,%f,%f,%f\n", GHZ, txx.real, txx.imag, tyy.real, tyy.imag))


def arrays(folder: Path, count: int) -> None:
    x, y, t = zip(*cells(count), strict=True)
    np.savez(folder / "sweep.npz", L_x=x, L_y=y, frequency_ghz=GHZ, t=np.array(t, np.complex64))


def cost(*arguments: str | Path) -> str:
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 1024:.0f} MiB"


def main() -> None:
    from metalith_core.cells import Cells
    from metalith_core.library_file import silicon_library

    print("| Form | 5,000 cells | 50,000 cells |\n|---|---|---|")
    for name, write in {"Touchstone": touchstone, "CST text": cst_text, "CSV": table, ".npz": arrays}.items():
        costs = []
        for count in (5_000, 50_000):
            with tempfile.TemporaryDirectory() as folder:
                write(Path(folder), count)
                options = [*OPTIONS, "--time-convention", "engineering", "-o", Path(folder) / "set"]
                costs.append(cost("-m", "metalith", "import", folder, *options))
        print(f"| {name} | {' | '.join(costs)} |", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "cells.csv"
        Cells.random(silicon_library(), 10_000).write(path)
        header, body = path.read_text().split("\n", 1)
        path.write_text(f"{header}\n{body * 100}")
        code = f"from metalith_core.cells import Cells; Cells.read({str(path)!r})"
        print(f"\nReading a cell table of a million rows: {cost('-c', code)}")


if __name__ == "__main__":
    main()
