import numpy as np
import pytest

from metalith_core.errors import InputError
from metalith_core.fields import Field
from metalith_optics import diffraction
from metalith_optics.dipoles import CellErrors, admittance, couple
from metalith_optics.hologram_chain import Chain, mismatch
from metalith_optics.resampling import amplitudes_on_grid

CHAIN, K = Chain(), 2 * np.pi * 15 / 299.792458  # per mm


def test_the_chain_is_the_rayleigh_sommerfeld_sum_there_and_back():
    y, x = (axis.ravel() for axis in np.mgrid[:28, :28] * 6.0)
    r = np.sqrt((x[:, None] - x) ** 2 + (y[:, None] - y) ** 2 + 50**2)
    h = 36 * 50 / (2 * np.pi * r**2) * (1 / r - 1j * K) * np.exp(1j * K * r)
    image = np.random.default_rng(0).random((1, 28, 28))
    t = h.conj() @ image.ravel()
    np.testing.assert_allclose(CHAIN.surface(image).ravel(), t / np.abs(t).max(), atol=1e-5)
    field = np.abs(h @ t)
    np.testing.assert_allclose(CHAIN.field(CHAIN.surface(image)).ravel(), field / field.max(), atol=1e-5)


def test_a_point_comes_into_focus_where_it_was_drawn():
    image = np.zeros((1, 28, 28))
    image[0, 9, 17] = 1
    assert CHAIN.field(CHAIN.surface(image)).argmax() == image.argmax()


@pytest.mark.parametrize("frequency_ghz", [10, 15, 20])
def test_the_dipole_array_is_passive_and_reciprocal(frequency_ghz):
    y = admittance(12, 6 * K * frequency_ghz / 15)
    np.testing.assert_allclose(y, y.T)
    assert np.linalg.eigvalsh(y.real).min() > -1e-9


def test_the_sum_of_echoes_solves_the_dipole_equations():
    rng = np.random.default_rng(0)
    t, reflection = CellErrors().apply(rng.random((2, 12, 12)) * np.exp(7j * rng.random((2, 12, 12))), rng)
    assert (np.abs(t) ** 2 + np.abs(reflection) ** 2).max() <= 1 + 1e-12
    gamma = reflection[1].ravel()
    system = (1 - gamma)[:, None] * admittance(12, 6 * K) + np.diag(1 + gamma)
    direct = np.linalg.solve(system, 2 * t[1].ravel())
    np.testing.assert_allclose(couple(t, reflection, 6 * K)[1].ravel(), direct, atol=1e-4)


def test_a_uniform_array_transmits_what_its_cells_do():
    t, reflection = CellErrors(8, 16, 0, 0, 0).apply(np.full((1, 28, 28), 1j), np.random.default_rng(0))
    assert couple(t, reflection, 6 * K)[0, 7:21, 7:21].mean() == pytest.approx(0.9j, rel=0.04)


def test_cell_errors_have_the_stated_sizes():
    t, _ = CellErrors().apply(np.full((50, 28, 28), 0.3), np.random.default_rng(0))
    level = 0.9 * 2 / 7
    assert (np.abs(t).mean(), np.abs(t).std()) == pytest.approx((level, 0.1 * level), rel=0.02)
    phase = np.angle(t, deg=True)
    assert (phase.mean(), phase.std()) == pytest.approx((60 * (level - 0.5), 10), rel=0.03)


def test_mismatch_ignores_scale_and_is_whole_for_no_likeness():
    a, b = np.random.default_rng(0).random((2, 28, 28))
    found = mismatch(np.stack([a] * 4), np.stack([3 * a, b, 1 - a, 0 * a]))
    assert found == pytest.approx([0, 1, 1, 1], abs=0.01)


def test_a_scan_on_another_grid_gives_the_field_on_the_models():
    image = np.zeros((1, 28, 28))
    image[0, 6:20, 8:11] = image[0, 17:20, 8:20] = 1
    t, x, y = CHAIN.surface(image), np.arange(-90, 91, 5.0), np.arange(-88, 89, 4.0)
    scan = diffraction.matrix((28, 28), (6, 6), *np.meshgrid(x, y), 0.015, 50, "point") @ t.ravel()
    field = Field(x + 90, y, 1e-60 * scan.reshape(len(y), len(x)).astype(complex), 15)
    np.testing.assert_allclose(amplitudes_on_grid(field, CHAIN, "scan", (90, 0)), CHAIN.field(t), atol=2e-3)
    with pytest.raises(InputError, match=r"does not cover.*--center-mm"):
        amplitudes_on_grid(field, CHAIN, "scan")
    with pytest.raises(InputError, match="too coarse"):
        amplitudes_on_grid(Field(x[::3], y, field.field[:, ::3], 15), CHAIN, "scan")
    with pytest.raises(InputError, match="not decibels"):
        amplitudes_on_grid(Field(x, y, np.log(np.abs(field.field)), 15), CHAIN, "scan")


@pytest.mark.parametrize("setting", [{"size": 27}, {"size": 500}, {"pitch_mm": 0}, {"distance_mm": np.nan}])
def test_a_chain_that_cannot_be_is_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Chain(**setting)
