import itertools
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from metalith_training.sweeps.importing import import_sweep
from metalith_training.sweeps.runs import Settings


@pytest.fixture(scope="session")
def sample():
    """Nine pillars in the layouts that CST writes, and what they hold in our conventions."""
    folder = Path(__file__).parents[2] / "data" / "cst_sweep"
    stored = json.loads((folder / "expected.json").read_text())
    return SimpleNamespace(
        folder=folder,
        sizes=np.array([[own["L_x"], own["L_y"]] for own in stored], float),
        thz=np.array(stored[0]["frequency_thz"]),
        t=np.array([[own["txx"], own["tyy"]] for own in stored]) @ [1, 1j],
    )


@pytest.fixture
def imported(tmp_path):
    numbers = itertools.count()

    def run(source, **changes):
        given = {} if "library" in changes else {"period": 200, "size_x": "L_x", "size_y": "L_y"}
        settings = Settings(**given | {"unit": "um"} | changes)
        return import_sweep(source, tmp_path / f"out{next(numbers)}", settings)

    return run


@pytest.fixture
def is_sample(sample):
    def check(result):
        order = np.lexsort(result.cells.sizes_um.T[::-1])
        assert result.library.period_um == 200
        np.testing.assert_allclose(result.cells.sizes_um[order], sample.sizes, rtol=1e-9)
        np.testing.assert_allclose(result.spectra.frequency_thz, sample.thz, rtol=1e-9)
        np.testing.assert_allclose(result.spectra.t[order], sample.t, atol=2e-5)

    return check


@pytest.fixture
def edited(sample, tmp_path):
    """A copy of the sample's Touchstone folder or text file, with `edit` applied to the text."""

    def make(name, edit):
        source, folder = sample.folder / name, tmp_path / "edited"
        folder.mkdir(exist_ok=True)
        for path in sorted(source.iterdir()) if source.is_dir() else [source]:
            (folder / path.name).write_text(edit(path.read_text()), encoding="utf-8")
        return folder

    return make
