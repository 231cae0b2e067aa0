"""The figures of merit, on fields whose figures are known."""

import numpy as np
import pytest

from metalith_optics.diffraction import C_MM_THZ, centers, propagate
from metalith_optics.merit import BeamMeasure, FieldMeasure, FocusMeasure, PictureMeasure


def test_picture_figures_by_hand():
    measure = PictureMeasure(np.array([[1.0, 0.5], [0.25, 0.0]]), (4, 2), (0, 0))
    assert measure.figures(np.sqrt(3 * measure.wanted) * 1j, 18.0) == pytest.approx(
        {"efficiency": 0.5, "window_efficiency": 1.3125, "image_error": 0}, abs=1e-6
    )
    assert measure.figures(np.ones((2, 2)), 18.0)["image_error"] == pytest.approx(np.var(measure.wanted))


def test_a_positive_charge_turns_from_x_to_y():
    measure = FocusMeasure((1.0, -2.0), 0.5, 2, 0.1)
    turn = np.exp(1j * np.arctan2(measure.y_mm + 2, measure.x_mm - 1))
    figures = measure.figures(2 * turn**2 + turn**-2, 10.0)
    assert figures == pytest.approx({"efficiency": 5 * np.pi * 0.25 / 10, "oam_purity": 0.8})


def test_a_field_is_scored_after_the_best_complex_factor():
    x = centers(8, 0.5)
    wanted, other = (np.tile(np.exp(2j * np.pi * n * x / 4), (8, 1)) for n in (1, 2))
    figures = FieldMeasure(7 * wanted, x, x).figures(0.6j * wanted + 0.2 * other, 16.0)
    assert figures == pytest.approx(
        {"efficiency": 0.36, "window_efficiency": 0.4, "field_error": 0.1}, rel=1e-5
    )


def test_a_deflected_beam_carries_the_power_that_crosses_a_plane():
    x, sine = centers(160, 0.2), 0.5
    light = np.exp(-(x**2 + x[:, None] ** 2) / 3**2)
    cells, incident = light * np.exp(2j * np.pi * sine * x / C_MM_THZ), (light**2).sum() * 0.04
    found = BeamMeasure(light, 0.2, 1.0, (sine, 0)).figures(cells, incident)["efficiency"]
    seen = np.abs(propagate(cells, (0.2, 0.2), 1.0, 12.0, "square")) ** 2
    assert found == pytest.approx(seen.sum() * 0.04 * np.sqrt(1 - sine**2) / incident, rel=0.01)
