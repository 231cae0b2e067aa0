"""Diffraction against closed forms, the direct sum and TorchOptics."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from metalith_core.errors import InputError
from metalith_optics import projection
from metalith_optics.diffraction import C_MM_THZ, centers, matrix, propagate
from metalith_optics.projection import Projector, axial_cut

PITCH, WAVELENGTH = 0.2, C_MM_THZ  # at 1 THz
PITCHES = (PITCH, PITCH)


def noise(shape, seed=0):
    return np.exp(2j * np.pi * np.random.default_rng(seed).random(shape)).astype(np.complex64)


def direct(cells, x, y, z, source="square", frequency=1.0):
    x, y = np.broadcast_arrays(x, y)
    return (matrix(cells.shape, PITCHES, x, y, frequency, z, source) @ cells.ravel()).reshape(x.shape)


def relative(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


@pytest.fixture(scope="module")
def by_fft():
    """Small cases would otherwise take the direct sum, and be compared with themselves."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(projection, "FFT_COST", 0)
        yield


def test_field_on_the_axis_of_a_round_hole_is_the_closed_form():
    step, radius, k = 0.01, 1.0, 2 * np.pi / WAVELENGTH
    hole = np.hypot(centers(201, step), centers(201, step)[:, None]) <= radius
    for z in (1.0, 3.0, 20.0):
        edge = np.hypot(z, radius)
        found = matrix(hole.shape, (step, step), np.zeros(1), np.zeros(1), 1.0, z, "point") @ hole.ravel()
        assert found[0] == pytest.approx(np.exp(1j * k * z) - z / edge * np.exp(1j * k * edge), abs=0.01)


def test_a_lit_square_is_the_sum_of_many_points():
    cells, x, y = noise((3, 4)), np.linspace(-8, 8, 9), np.linspace(-3, 5, 9)
    fine = np.kron(cells, np.ones((16, 16)))
    points = matrix(fine.shape, (PITCH / 16, PITCH / 16), x, y, 1.0, 10.0, "point") @ fine.ravel()
    assert relative(direct(cells, x, y, 10.0), points) < 0.01


@pytest.mark.parametrize("wavelengths", [1, 3, 10, 100, 1000])
def test_the_convolution_does_not_wrap_round_at_any_distance(by_fft, wavelengths):
    cells, z = noise((21, 30)), wavelengths * WAVELENGTH
    x, y = centers(30, PITCH)[None, :], centers(21, PITCH)[:, None]
    for source in ("point", "square"):
        assert relative(propagate(cells, PITCHES, 1.0, z, source), direct(cells, x, y, z, source)) < 1e-5
    x, y = 1.3 * x + 0.03, 0.7 * y - 1
    assert relative(Projector(cells.shape, PITCH, x, y, 1.0, z)(cells), direct(cells, x, y, z)) < 2e-3


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    shape=st.tuples(st.integers(1, 24), st.integers(1, 24)),
    counts=st.tuples(st.integers(1, 20), st.integers(1, 20)),
    step=st.sampled_from([0.05, 0.1, 0.2, 0.4]) | st.floats(0.02, 0.7),
    center=st.tuples(st.floats(-3, 3), st.floats(-3, 3)),
    z=st.floats(0.2, 50),
    frequency=st.floats(0.3, 1.2),
    scattered=st.booleans(),
)
def test_projection_to_any_points_is_the_direct_sum(
    by_fft, shape, counts, step, center, z, frequency, scattered
):
    cells = noise(shape)
    x, y = center[0] + centers(counts[0], step)[None, :], center[1] + centers(counts[1], step)[:, None]
    if scattered:
        x, y = 0.8 * x - 0.6 * y, 0.6 * x + 0.8 * y
    wanted = direct(cells, x, y, z, frequency=frequency)
    found = Projector(shape, PITCH, x, y, frequency, z)(np.stack([cells, 2 * cells]))
    brightest = np.abs(direct(np.ones((1, 1)), np.zeros(1), np.zeros(1), z, frequency=frequency))
    assert np.abs(found - [wanted, 2 * wanted]).max() < 4e-3 * max(np.abs(wanted).max(), brightest)


@pytest.mark.parametrize("z", [1.0, 10.0, 100.0])
def test_agrees_with_torchoptics_direct_integration(z):
    import torchoptics

    cells = noise((20, 26))
    # TorchOptics indexes [x, y].
    start = torchoptics.Field(torch.tensor(cells.T).to(torch.complex128), WAVELENGTH, spacing=PITCH)
    theirs = start.propagate_to_z(z, propagation_method="DIM").data.numpy().T
    assert relative(propagate(cells, PITCHES, 1.0, z, "point"), theirs) < 1e-4


def test_the_design_projection_agrees_with_torchoptics_on_finely_cut_cells(by_fft):
    import torchoptics

    cells, cuts = noise((10, 14)), 8
    fine = torch.tensor(np.kron(cells, np.ones((cuts, cuts))).T)
    start = torchoptics.Field(fine, WAVELENGTH, spacing=PITCH / cuts)
    theirs = start.propagate((161, 121), 10.0, PITCH / cuts, (1.0, -0.5), propagation_method="DIM")
    x, y = 1.0 + centers(161, PITCH / cuts)[None, :], centers(121, PITCH / cuts)[:, None] - 0.5
    ours = Projector(cells.shape, PITCH, x, y, 1.0, 10.0)(cells)
    assert relative(ours, theirs.data.numpy().T) < 0.01


@pytest.mark.parametrize("z", [0.01, 0.3, 3.0, 12.0, -5.0])
def test_a_sampled_gaussian_beam_spreads_as_it_should(z):
    squared = centers(65, PITCH) ** 2 + centers(65, PITCH)[:, None] ** 2
    q = 1 + 1j * z * WAVELENGTH / (np.pi * 1.5**2)
    wanted = np.exp(2j * np.pi * z / WAVELENGTH - squared / (1.5**2 * q)) / q
    assert relative(propagate(np.exp(-squared / 1.5**2), PITCHES, 1.0, z), wanted) < 2e-3


@pytest.mark.parametrize("count", [50, 51])
def test_even_and_odd_lenses_focus_on_the_axis(count):
    x, view = centers(count, PITCH), centers(41, 0.013)
    lens = np.exp(-2j * np.pi / WAVELENGTH * np.sqrt(x**2 + x[:, None] ** 2 + 10**2)).astype(np.complex64)
    spot = np.abs(Projector(lens.shape, PITCH, view[None, :], view[:, None], 1.0, 10.0)(lens))
    assert np.unravel_index(spot.argmax(), spot.shape) == (20, 20)
    assert relative(spot, spot[::-1, ::-1]) < 1e-3


def test_the_cut_along_z_is_the_direct_sum():
    cells, z = noise((9, 12)), np.array([1.0, 4.0])
    x, cut = axial_cut(cells, PITCH, 1.0, 0.33, z, refinement=2)
    assert relative(cut, np.array([direct(cells, x, 0.33, distance) for distance in z])) < 1e-4


def test_a_field_too_large_to_hold_is_refused():
    wide = centers(4000, 3.0)
    with pytest.raises(InputError, match="over the limit"):
        Projector((500, 500), PITCH, wide[None, :], wide[:, None], 1.0, 100.0)
