"""`metalith train`: a data set and a preset to a checkpoint whose card holds its test error."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from metalith_core.card import CARD_FILE, Card
from metalith_core.errors import InputError
from metalith_core.files import PathLike
from metalith_core.library import Library
from metalith_core.models import find_model
from metalith_core.symmetry import moves
from metalith_training.checkpoint import load_checkpoint
from metalith_training.spectrum.basis import principal_curves, set_basis
from metalith_training.spectrum.dataset import DataSet, Samples
from metalith_training.spectrum.evaluation import evaluate
from metalith_training.spectrum.networks import PUBLISHED_WIDTHS, ResonantNetwork, spectrum_card
from metalith_training.spectrum.tasks import PublishedTask, ResonantTask, SpectrumTask
from metalith_training.trainer import Outcome, Recipe, new_network, train

RESONANT = {
    "small": (
        {"width": 96, "depth": 4, "poles": 16},
        Recipe(4_000, 128, 1e-2, "muon", weight_decay=0.02, clip_norm=1.0),
    ),
    "standard": (
        {"width": 128, "depth": 8, "poles": 24},
        Recipe(32_000, 512, 6e-3, "muon", weight_decay=0.02, clip_norm=1.0, validations=40),
    ),
    "wide": (
        {"width": 256, "depth": 8, "poles": 32},
        Recipe(1_000_000, 4096, 3e-3, "muon", weight_decay=0.01, clip_norm=1.0, validations=200),
    ),
}
PRESETS = (*RESONANT, *PUBLISHED_WIDTHS)
SMALL_DATA = 5_000  # training cells, under which "small" is the default
PUBLISHED_EPOCHS = 3_000  # by then the published schedule has cut the learning rate to a twenty-fourth
TUNING = replace(RESONANT["small"][1], steps=1_000, learning_rate=3e-3)


def _published_recipe(cells: int) -> Recipe:
    return Recipe(-(-PUBLISHED_EPOCHS * cells // 64), 64, 1e-4, "adam", "step", decay=0.9, decay_epochs=100)


def _new_resonant(
    library: Library, samples: Samples, shape: dict[str, int], seed: int
) -> tuple[torch.nn.Module, Card]:
    curves, strength = principal_curves(samples.t)
    card = spectrum_card(library, {"name": "resonant", **shape, "rank": len(curves)})
    network = new_network(card, seed)
    assert isinstance(network, ResonantNetwork)
    set_basis(network, curves, strength)
    return network, card


def _from_model(
    model: PathLike, library: Library, samples: Samples, seed: int
) -> tuple[torch.nn.Module, Card]:
    """The whole model on its own library. On another, its hidden layers between new ends."""
    old, card = load_checkpoint(find_model(model))
    if card.cell_library == library:
        return old, spectrum_card(library, card.network)
    if not isinstance(old, ResonantNetwork):
        raise InputError(
            f"{model} is a published network of another library. Leave out --model to start afresh."
        )
    network, card = _new_resonant(
        library, samples, {k: card.network[k] for k in ("width", "depth", "poles")}, seed
    )
    network.load_state_dict(
        {k: v for k, v in old.state_dict().items() if k.startswith("blocks.")}, strict=False
    )
    return network, card


def _refuse_untrained_classes(data: DataSet, samples: Samples) -> None:
    present = set(np.unique(samples.cells.class_index).tolist())
    for index, name in enumerate(data.library.class_names):
        if not present & {move.target for move in moves(data.library, index)}:
            raise InputError(
                f"{data.folder} has no training cell of class {name}, so a model could only guess it."
            )


def train_spectrum(
    data_folder: PathLike,
    folder: PathLike,
    *,
    preset: str | None = None,
    model: PathLike | None = None,
    steps: int | None = None,
    seed: int = 0,
    minutes: float | None = None,
    command: str = "",
) -> Outcome:
    """Trains into `folder`, or goes on with the run there. With `model`, fine-tunes that one."""
    if preset and (model or preset not in PRESETS):
        raise InputError(f"The preset is {preset!r}. Choose one of {', '.join(PRESETS)}, or --model alone.")
    data = DataSet(data_folder)
    library, samples, validation = data.library, data.read("train"), data.read("validation")
    _refuse_untrained_classes(data, samples)
    preset = preset or ("small" if len(samples) < SMALL_DATA else "standard")
    if model:
        (network, card), recipe = _from_model(model, library, samples, seed), TUNING
    elif preset in RESONANT:
        shape, recipe = RESONANT[preset]
        network, card = _new_resonant(library, samples, shape, seed)
    else:
        card = spectrum_card(library, {"name": "published", "width": PUBLISHED_WIDTHS[preset]})
        network = new_network(card, seed)

    task: SpectrumTask
    if isinstance(network, ResonantNetwork):
        if (Path(folder) / CARD_FILE).exists() and Card.read(folder).network == card.network:
            # Another machine's rounding could choose other nodes, and the run must keep its own.
            network.load_state_dict(load_checkpoint(folder)[0].state_dict())
        task = ResonantTask(library, samples, validation, network)
        recipe = replace(recipe, precision="bfloat16" if torch.cpu._is_avx512_bf16_supported() else "auto")
    else:
        task, recipe = PublishedTask(library, samples, validation), _published_recipe(len(samples))
    recipe = replace(recipe, steps=steps or recipe.steps, seed=seed)
    card = replace(card, training={"command": command, "cells": len(samples), "data": data.source})
    del samples
    outcome = train(network, card, task, recipe, folder, minutes=minutes)
    if outcome.main_process:
        best, card = load_checkpoint(folder)
        training = card.training | {"history": [asdict(record) for record in outcome.history]}
        replace(card, test_error=evaluate(best, library, data).summary(), training=training).write(folder)
    return outcome
