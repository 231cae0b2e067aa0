"""Memory of a Triton and its client under a steady mixed load, with a new version every two minutes.

python benchmarks/serving_soak.py [--minutes 10] [--busy 0.25]
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from metalith_client import Cells, connect
from metalith_core.models import shipped_repository, versions
from metalith_serving import running


def add_version(repository):
    for name in ("spectrum_card", "spectrum"):
        newest = versions(repository / name)[-1]
        staged = shutil.copytree(repository / name / str(newest), repository.parent / "staged")
        staged.rename(repository / name / str(newest + 1))


def megabytes(processes):
    """Proportional set size, so that pages which processes share count once."""
    return sum(process.memory_full_info().pss for process in processes) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument(
        "--busy", type=float, default=0.25, help="the share of the time with a call under way"
    )
    arguments, rng, me = parser.parse_args(), np.random.default_rng(0), psutil.Process()
    with tempfile.TemporaryDirectory() as scratch:
        repository = shutil.copytree(shipped_repository(), Path(scratch) / "models")
        add_version(repository)  # two are loaded from the start, as they are after any update
        with running(repository) as server, connect(server.address) as lasting:
            cells, fields = Cells.random(lasting.card().cell_library, 4096), rng.random((64, 28, 28))
            expected, calls = lasting.spectra(cells, [1.0]).t, 0
            print(
                "| Minute | Version | Calls | Server, MB | Client, MB | Client's open files |\n"
                + "|---" * 6
                + "|"
            )
            for minute in range(1, arguments.minutes + 1):
                end = time.monotonic() + 60
                if minute % 2 == 0:
                    add_version(repository)
                while (start := time.monotonic()) < end:
                    count = int(2 ** rng.uniform(0, 12))
                    lasting.spectra(cells[:count])
                    lasting.holograms(fields[: 1 + count // 64])
                    with connect(server.address) as passing:
                        assert np.abs(passing.spectra(cells[:count], [1.0]).t - expected[:count]).max() < 1e-4
                    for row in range(40):
                        lasting.spectra(cells[row : row + 1])
                    calls += 43
                    time.sleep((time.monotonic() - start) * (1 / arguments.busy - 1))
                used = (
                    f"{megabytes(me.children(recursive=True)):.0f} | {megabytes([me]):.0f} | {me.num_fds()}"
                )
                print(f"| {minute} | {lasting.version()} | {calls:,} | {used} |", flush=True)


if __name__ == "__main__":
    main()
