"""A spectrum model's error on a data set's test cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from metalith_core.errors import InputError
from metalith_core.library import Library
from metalith_core.spectra import from_flat
from metalith_training.spectrum.dataset import DataSet, Samples


@dataclass(frozen=True, eq=False)
class Evaluation:
    library: Library
    test: Samples
    predicted: np.ndarray  # complex (N, 2, F)
    squared: np.ndarray  # (N, F): the mean over polarisations and over real and imaginary parts

    @property
    def classes(self) -> list[int]:
        return np.unique(self.test.cells.class_index).tolist()

    @property
    def by_class(self) -> np.ndarray:
        """The mean squared error, (class that has test cells, F)."""
        return np.array([self.squared[self.test.cells.class_index == i].mean(axis=0) for i in self.classes])

    @property
    def lower_half(self) -> slice:
        """Of the band, where spectra are smoother."""
        return slice((self.library.band.count + 1) // 2)

    def summary(self) -> dict[str, Any]:
        """What a card holds. Classes weigh equally."""
        by_class, names = self.by_class, [self.library.class_names[index] for index in self.classes]
        return {
            "mse": float(by_class.mean()),
            "mse_lower_half": float(by_class[:, self.lower_half].mean()),
            "lower_half_to_thz": round(float(self.library.frequency_thz[self.lower_half][-1]), 9),
            "mse_median_cell": float(np.median(self.squared.mean(axis=1))),
            "mse_by_class": dict(zip(names, by_class.mean(axis=1).tolist(), strict=True)),
            "cells": len(self.test),
        }


@torch.no_grad()
def predict(network: nn.Module, encoded: np.ndarray) -> np.ndarray:
    """Complex (N, 2, F)."""
    return np.concatenate([from_flat(network(rows).numpy()) for rows in torch.from_numpy(encoded).split(512)])


def evaluate(network: nn.Module, library: Library, data: DataSet) -> Evaluation:
    if library != data.library:
        raise InputError(
            f"{data.folder} holds cells of the library {data.library.name}, which differs from the model's "
            f"({library.name}). Give the data set that the model was trained on."
        )
    test = data.read("test")
    predicted = predict(network, test.cells.encode(library))
    return Evaluation(
        library, test, predicted, (np.abs(predicted - test.t) ** 2).mean(axis=1, dtype=float) / 2
    )
