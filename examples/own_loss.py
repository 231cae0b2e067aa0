"""A design from Python, with a term added to the loss: python own_loss.py OUTPUT_FOLDER"""

import sys

from torch import Tensor

from metalith import State, design

spec = {
    "surface": {"cells": [60, 60], "aperture": "round"},
    "beam": {"waist_mm": 5},
    "target": [
        {
            "kind": "text",
            "text": "THz",
            "size_mm": [9, 5],
            "distance_mm": 10,
            "frequency_thz": 0.9,
            "polarization": "x",
        }
    ],
}


def quiet_edges(state: State) -> Tensor:
    """Also keeps light out of the window's top and bottom half millimetre."""
    (_, y_mm), field = state.points_mm[0], state.fields[0]
    return state.default_loss + 50 * ((field.real**2 + field.imag**2) * (y_mm.abs() > 2)).mean()


print(design(spec, sys.argv[1], loss=quiet_edges).metrics["targets"])
