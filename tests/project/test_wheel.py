import os
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_wheel_alone_designs_a_hologram(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert not [name for name in wheel.namelist() if "/train/" in name]
        wheel.extractall(tmp_path / "site")
    # -S keeps the editable install out; the dependencies come from their own folder.
    path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    command = [
        sys.executable,
        "-S",
        "-m",
        "metalith",
        "design",
        ROOT / "examples/specs/hologram.toml",
        "-o",
        "out",
    ]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, check=True)
    assert {"cells.csv", "metrics.json", "layout.gds", "report.html"} <= {
        p.name for p in (tmp_path / "out").iterdir()
    }
