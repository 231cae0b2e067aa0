"""From a user's sweep or stack to a validated design, with a short training."""

from pathlib import Path

import gdstk
import numpy as np
import pytest

from metalith import design, validate
from metalith_client import connect
from metalith_core.errors import InputError
from metalith_core.library_file import read_library
from metalith_export.publish import export
from metalith_optics.solver import solve_cells
from metalith_training.spectrum.dataset import DataSet
from metalith_training.spectrum.fitting import train_spectrum
from metalith_training.sweeps.importing import import_sweep
from metalith_training.sweeps.runs import Settings

EXAMPLE = Path(__file__).parents[2] / "examples" / "near_infrared"


def test_round_pillars_from_a_sweep_make_a_lens(tmp_path, models):
    diameter, nm = np.linspace(100, 300, 41), np.linspace(600, 660, 13)
    t = np.exp(2j * np.pi * diameter[:, None] / 190 * 633 / nm)
    np.savez(tmp_path / "rods.npz", D=diameter, wavelength_nm=nm, txx=t)
    settings = Settings(
        period=350, size_x="D", size_y="D", unit="nm", shape="ellipse", time_convention="physics"
    )
    import_sweep(tmp_path / "rods.npz", tmp_path / "data", settings)
    train_spectrum(tmp_path / "data", tmp_path / "checkpoint", steps=200)
    export(tmp_path / "checkpoint", tmp_path / "models")
    focus = {"kind": "focus", "distance_mm": 0.012, "frequency_thz": 473.6, "polarization": "y"}
    spec = {"surface": {"cells": [24, 24]}, "target": [focus]}
    metrics = design(spec, tmp_path / "lens", model=tmp_path / "models").metrics
    assert metrics["coupling"] == "none" and "gives no height or materials" in metrics["note"]
    with pytest.raises(InputError, match="gives no height or materials"):
        design(spec, model=tmp_path / "models", coupling="fdtd")
    with connect(model=tmp_path / "models") as own:
        assert validate(tmp_path / "lens", own, trials=4)["targets"][0]["efficiency"] > 0.7
    with pytest.raises(InputError, match="not the design's"):
        validate(tmp_path / "lens", models)
    (top,) = gdstk.read_gds(tmp_path / "lens" / "layout.gds").top_level()
    pillars = top.get_polygons(layer=1, datatype=0)
    assert len(pillars) == 24 * 24
    width, height = np.ptp(pillars[0].points, axis=0)
    assert 0.1 <= width <= 0.3 and pillars[0].area() == pytest.approx(np.pi / 4 * width * height, rel=0.02)


def test_simulate_takes_a_library_file(tmp_path, metalith):
    counts = ["--cells", 4, "--test-cells", 2, "--validation-cells", 2, "--order", 3, "--workers", 1]
    done = metalith("simulate", "--library", EXAMPLE / "library.toml", *counts, "-o", tmp_path / "data")
    assert done.returncode == 0, done.stderr
    data = DataSet(tmp_path / "data")
    assert data.library == read_library(EXAMPLE / "library.toml")
    test = data.read("test")
    assert np.abs(test.t - solve_cells(data.library, test.cells, order=3, exact=True).t).max() < 3e-3
