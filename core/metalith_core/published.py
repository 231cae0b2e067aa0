"""What a published version of a model holds, and the names under which a server offers it."""

import hashlib
import re
from dataclasses import asdict, dataclass, field
from enum import IntEnum
from pathlib import Path

import numpy as np

from metalith_core.card import WEIGHTS_FILE, Card, TensorSpec
from metalith_core.errors import InputError
from metalith_core.files import PathLike, read_json, write_json

CONFIG_FILE = "config.pbtxt"
GRAPH_FILE = "model.onnx"
EXPORT_FILE = "export.json"
REFERENCE_FILE = "reference.npz"
REPAIR = "Copy this version's folder again, or remove it and export the checkpoint again."

# The compact output, and the graph that stops there: ONNX Runtime computes every output of a graph.
COEFFICIENTS = "coefficients"
COEFFICIENTS_GRAPH_FILE = "coefficients.onnx"
# An INT32 output of every graph. Two servers may give one version number to different weights.
WEIGHTS_ID = "weights_id"

# `config.pbtxt` is shared by all versions, so cards come from a companion model with the same numbers.
CARD_MODEL_SUFFIX = "_card"
PART_INPUT, PART_OUTPUT = "part", "bytes"
TOKEN_KEY = "token"
TOKEN_HEADER = f"triton-grpc-protocol-{TOKEN_KEY}"


class Part(IntEnum):
    """What the companion model returns for each value of its input."""

    CARD = 0  # JSON
    BASIS = 1  # .npy; empty for a model with no compact form
    REFERENCE = 2  # .npz


@dataclass(frozen=True)
class Export:
    """How a version's graph was made, and how far it is from PyTorch."""

    precision: str
    max_batch_size: int
    instances: int
    outputs: tuple[TensorSpec, ...]  # the FP32 ones
    worst_error: float
    added_error: float  # in the card's own measure, "mse" or "mae"
    made_with: dict[str, str] = field(default_factory=dict)
    format_version: int = 1

    @classmethod
    def read(cls, folder: PathLike) -> "Export":
        path = Path(folder) / EXPORT_FILE
        stored = read_json(path)
        try:
            stored["outputs"] = tuple(TensorSpec(t["name"], tuple(t["shape"])) for t in stored["outputs"])
            return cls(**stored)
        except (KeyError, TypeError) as error:
            raise InputError(f"{path}: damaged ({error!r}). {REPAIR}") from error

    def write(self, folder: PathLike) -> None:
        write_json(Path(folder) / EXPORT_FILE, asdict(self))


def weights_id(card: Card) -> int:
    """The first seven hexadecimal digits of the weights' hash."""
    return int(card.weights_sha256[:7], 16)


def check_token(token: str, source: PathLike) -> None:
    """A token must fit a gRPC header and Triton's flag, and be too long to guess."""
    if not re.fullmatch(r"[\w.+/=~-]{16,512}", token, re.ASCII):
        raise InputError(
            f"{source} must be 16 or more letters and digits. Make one with `openssl rand -hex 32`."
        )


def model_names(repository: PathLike) -> list[str]:
    """Every model of a repository, the companions included."""
    found = Path(repository).glob(f"*/{CONFIG_FILE}")
    names = sorted(config.parent.name for config in found if not config.parent.name.startswith("."))
    if not names:
        raise InputError(f"{repository}: not a model repository. Give a folder that `metalith export` wrote.")
    return names


def published_card(folder: Path) -> Card:
    """The card of a version that is whole: a graph would run on damaged weights without an error."""
    card, weights = Card.read(folder), folder / WEIGHTS_FILE
    if not (folder / GRAPH_FILE).is_file():
        raise InputError(
            f"{folder}: this checkpoint has not been exported. "
            f"Run `metalith export {folder} -o REPOSITORY`, then give REPOSITORY as the model."
        )
    with weights.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != card.weights_sha256:
            raise InputError(f"{weights}: cut short, or not the weights that its card names. Copy it again.")
    return card


def read_basis(folder: Path) -> np.ndarray | None:
    """What expands a version's coefficients into spectra; None for a model with no compact form."""
    if not (folder / COEFFICIENTS_GRAPH_FILE).is_file():
        return None
    from safetensors import safe_open

    with safe_open(folder / WEIGHTS_FILE, "numpy") as weights:
        return weights.get_tensor("basis")
