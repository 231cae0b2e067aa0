"""Importing sweeps, beside a plain parser of the same files. The curves are made up: only size matters."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from subprocess import run

import numpy as np
from measure import Row, command, seconds

from metalith_training.sweeps.importing import import_sweep
from metalith_training.sweeps.runs import Settings

COUNTS = (200, 2000)
GHZ = np.linspace(600, 1000, 101)
OPTIONS = ["--period", "200", "--size-x", "L_x", "--size-y", "L_y", "--unit", "um"]
OPTIONS += ["--time-convention", "engineering"]
SETTINGS = Settings(period=200, size_x="L_x", size_y="L_y", unit="um", time_convention="engineering")
PORTS = "".join(
    f'! Touchstone port {number} = CST MWS port {side} ("") mode {mode}\n'
    for number, (side, mode) in enumerate([("Zmax", 1), ("Zmax", 2), ("Zmin", 1), ("Zmin", 2)], 1)
)


def cells(count: int) -> Iterator[tuple[float, float, np.ndarray]]:
    for x, y in np.random.default_rng(0).uniform(20, 180, (count, 2)).round(4).tolist():
        yield x, y, 0.9 * np.exp(-1j * np.outer([x, y], GHZ) / 4e4)


def lines(line: str, *columns: np.ndarray) -> str:
    return (line * len(GHZ)) % tuple(np.column_stack(columns).ravel().tolist())


def touchstone(folder: Path, count: int) -> None:
    line = "%g 0.1 0.2 0 0 %f %f 0 0\n0 0 0.1 0.2 0 0 %f %f\n%f %f 0 0 0.1 0.2 0 0\n0 0 %f %f 0 0 0.1 0.2\n"
    for index, (x, y, (txx, tyy)) in enumerate(cells(count)):
        header = f"! Parameters = {{L_x={x}; L_y={y}}}\n{PORTS}# GHz S RI R 0\n"
        (folder / f"{index}.s4p").write_text(
            header + lines(line, GHZ, *[tyy.real, tyy.imag, txx.real, txx.imag] * 2)
        )


def cst_text(folder: Path, count: int) -> None:
    with (folder / "sweep.txt").open("w") as file:
        for index, (x, y, t) in enumerate(cells(count)):
            for mode, own in zip((2, 1), t, strict=True):
                for part, values in (("Real Part", own.real), ("Imaginary Part", own.imag)):
                    file.write(
                        f'#Parameters = {{L_x={x}; L_y={y}}}\n#"Frequency / GHz"\t'
                        f'"SZmax({mode}),Zmin({mode}) ({index}) [{part}]"\n#---\n'
                        + lines("%g\t%f\n", GHZ, values)
                    )


def table(folder: Path, count: int) -> None:
    with (folder / "sweep.csv").open("w") as file:
        file.write("L_x,L_y,frequency_ghz,txx_re,txx_im,tyy_re,tyy_im\n")
        for x, y, (txx, tyy) in cells(count):
            file.write(lines(f"{x},{y},%g,%f,%f,%f,%f\n", GHZ, txx.real, txx.imag, tyy.real, tyy.imag))


def arrays(folder: Path, count: int) -> None:
    x, y, t = zip(*cells(count), strict=True)
    np.savez(folder / "sweep.npz", L_x=x, L_y=y, frequency_ghz=GHZ, t=np.array(t, np.complex64))


# Each form's writer, and the least that a script of one's own would do: parse it, and save it compressed.
FORMS = {
    "Touchstone": (
        touchstone,
        "scikit-rf",
        "from skrf.io.touchstone import Touchstone; t = [Touchstone(f).s[:, (2, 3), (0, 1)] for f in files]",
    ),
    "CST text": (cst_text, "`numpy.loadtxt`", "t = np.loadtxt(files[0])[:, 1]"),
    "CSV": (table, "`numpy.loadtxt`", "t = np.loadtxt(files[0], delimiter=',', skiprows=1)[:, 3:]"),
    "`.npz`": (arrays, "`numpy.load`", "t = np.load(files[0])['t']"),
}
SCRIPT = (
    "import glob, sys, numpy as np; files = glob.glob(sys.argv[1]); {}; np.savez_compressed(sys.argv[2], t)"
)


def rows() -> Iterator[Row]:
    sizes = tuple(f"{count:,} cells × {len(GHZ)}" for count in COUNTS)
    for name, (write, reader, code) in FORMS.items():
        with tempfile.TemporaryDirectory() as scratch:
            home, commands, calls = Path(scratch), [], []
            for count in COUNTS:
                (folder := home / str(count)).mkdir()
                write(folder, count)
                commands.append(command("import", folder, *OPTIONS, "-o", home / "set"))
                calls.append(seconds(partial(import_sweep, folder, home / "set", SETTINGS, overwrite=True)))
                shutil.rmtree(home / "set")
            script = [sys.executable, "-c", SCRIPT.format(code), folder / "*", home / "peer.npz"]
            peer = seconds(partial(run, script, check=True))
        for interface, times in (("command", commands), ("Python", calls)):
            yield Row(f"`import`, {name}", interface, sizes, tuple(times), f"{reader}, then saving", peer)
