"""Wall-clock time and peak memory of whole commands, from a small surface to a large one. Linux only.

    python benchmarks/design_speed.py [--sizes 50 150 500] [--batch 20]

The hologram is scaled as a whole: its window and its distance grow with the surface.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SPECS = Path(__file__).parents[1] / "examples/specs"


def row(label: str, *arguments: object, result: Path | None = None) -> None:
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "metalith", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"{label} failed")
    targets = json.loads((result / "metrics.json").read_text())["targets"] if result else []
    figures = " / ".join(f"{own['efficiency']:.3f}, {own['image_error']:.4f}" for own in targets)
    print(f"| {label} | {seconds:.1f} | {usage.ru_maxrss / 2**20:.2f} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="*", default=[50, 150, 500])
    parser.add_argument("--batch", type=int, default=20, help="designs in the batch; 0 times the sizes alone")
    options = parser.parse_args()
    print("| Command | Seconds | Peak GiB | `efficiency`, `image_error` |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        home = shutil.copytree(SPECS, Path(scratch) / "specs")
        for size in options.sizes:
            text = (SPECS / "hologram.toml").read_text().replace("[50, 50]", f"[{size}, {size}]")
            text = text.replace("[8, 8]", str([0.16 * size] * 2)).replace("_mm = 10", f"_mm = {size / 5}")
            (home / "scaled.toml").write_text(text)
            out = home / str(size)
            row(
                f"`design`, hologram of {size} × {size}",
                "design",
                home / "scaled.toml",
                "-o",
                out,
                result=out,
            )
            if size == max(options.sizes):
                row(f"`layout`, GDS of {size} × {size}", "layout", out, "-o", home / "mask.gds")
        if not options.batch:
            return
        for name in ("vortex", "metalens"):
            row(f"`design`, {name}", "design", home / f"{name}.toml", "-o", home / name)
        small = min(options.sizes)
        for number in range(options.batch):
            shutil.copytree(home / str(small), home / "batch" / str(number))
        row(f"`validate`, {small} × {small}, 100 trials", "validate", home / str(small))
        row(f"`validate --trials 0`, {options.batch} such designs", "validate", home / "batch", "--trials", 0)


if __name__ == "__main__":
    main()
