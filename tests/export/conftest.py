from dataclasses import replace

import pytest
import torch

from metalith_core.library_file import silicon_library
from metalith_export.publish import export
from metalith_training.checkpoint import build_network, save_checkpoint
from metalith_training.spectrum.networks import spectrum_card

TINY = {"name": "resonant", "width": 16, "depth": 1, "rank": 4}


@pytest.fixture(scope="session")
def make_checkpoint(tmp_path_factory):
    """Untrained weights: an export must be faithful whatever they are."""

    def make(network=TINY, library=None, seed=0, **card_fields):
        torch.manual_seed(seed)
        card = replace(spectrum_card(library or silicon_library(), network), **card_fields)
        folder = tmp_path_factory.mktemp("checkpoint")
        save_checkpoint(folder, build_network(card), card)
        return folder

    return make


@pytest.fixture(scope="session")
def exported(make_checkpoint, tmp_path_factory):
    """A version folder for each kind of graph, all in one repository."""
    repository = tmp_path_factory.mktemp("exported") / "models"
    return {
        "resonant": export(make_checkpoint(), repository).folder,
        "published": export(make_checkpoint({"name": "published", "width": 24}), repository, "paper").folder,
        "half": export(make_checkpoint(test_error={"mse": 1e-4}), repository, "half", "fp16").folder,
        "hologram": export("redcnn", repository).folder,
    }
