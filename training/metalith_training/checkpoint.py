"""A checkpoint is a folder with a card and safetensors weights. Loading one runs no code from it."""

import hashlib
from dataclasses import replace
from pathlib import Path

import safetensors.torch
from torch import nn

from metalith_core.card import WEIGHTS_FILE, Card
from metalith_core.errors import InputError
from metalith_core.files import PathLike, whole_file


def build_network(card: Card) -> nn.Module:
    """The untrained network that a card describes."""
    if card.kind == "spectrum":
        from metalith_training.spectrum.networks import build_spectrum_network

        return build_spectrum_network(card)
    from metalith_training.hologram.networks import build_hologram_network

    return build_hologram_network(card)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def save_checkpoint(folder: PathLike, network: nn.Module, card: Card) -> Card:
    """Writes the weights and the card, and returns the card with the weights' hash."""
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in network.state_dict().items()}
    with whole_file(Path(folder) / WEIGHTS_FILE) as scratch:
        safetensors.torch.save_file(tensors, scratch)
        scratch.chmod(0o644)  # safetensors writes for the owner alone; a server may run as another user
        card = replace(card, weights_sha256=_sha256(scratch))
    card.write(folder)
    return card


def load_checkpoint(folder: PathLike) -> tuple[nn.Module, Card]:
    """The frozen network, on the CPU and in evaluation mode, and its card."""
    card, path = Card.read(folder), Path(folder) / WEIGHTS_FILE
    if not path.is_file() or _sha256(path) != card.weights_sha256:
        raise InputError(
            f"{path}: missing, cut short, or not the weights that its card names. Copy it again."
        )
    network = build_network(card)
    network.load_state_dict(safetensors.torch.load_file(path))
    return network.eval().requires_grad_(False), card
