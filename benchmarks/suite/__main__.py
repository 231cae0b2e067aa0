"""Times every feature and prints the table of docs/benchmarks.md: `python benchmarks/suite [PART ...]`."""

import sys
from importlib import import_module
from pathlib import Path

from metalith.threads import limit_spinning

limit_spinning()
PARTS = sorted({path.stem for path in Path(__file__).parent.glob("*.py")} - {"__main__", "measure"})

print("| Feature | Through | Usual input | Seconds | Large input | Seconds | Beside | Ours ÷ that |")
print("|---|---|---|---|---|---|---|---|")
for part in sys.argv[1:] or PARTS:
    for row in import_module(part).rows():
        (usual, large), (short, long) = row.sizes, row.seconds
        times = f"{usual} | {short:.3g} | {large} | {long:.3g}"
        print(
            f"| {row.feature} | {row.interface} | {times} | {row.beside} | {long / row.beside_seconds:.2g} |",
            flush=True,
        )
