"""What a run stores in order to go on: one safetensors file, replaced whole, and the history beside it."""

import hashlib
import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import nn

from metalith_core.errors import InputError
from metalith_core.files import PathLike, check_format_version, read_json, whole_file, write_json

STATE_FILE = "state.safetensors"
HISTORY_FILE = "history.json"


@dataclass(frozen=True)
class Record:
    """One point of the learning curves."""

    step: int
    seconds: float
    training_loss: float | None  # the mean since the record before; None before the first step
    validation_error: float


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    loss_sum: float = 0.0  # since the last record
    history: list[Record] = field(default_factory=list)

    @property
    def best(self) -> Record:
        return min(self.history, key=lambda record: record.validation_error)


def fingerprint(*arrays: np.ndarray | torch.Tensor) -> str:
    """A short hash of a task's data, by which a run knows that it resumes on the same."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]


def read_history(folder: PathLike) -> list[Record]:
    """A model's learning curves; empty if they did not travel with it."""
    path = Path(folder) / HISTORY_FILE
    return [Record(**record) for record in read_json(path)["history"]] if path.is_file() else []


def save_state(
    folder: Path,
    identity: dict[str, Any],
    progress: Progress,
    network: nn.Module,
    optimisers: list[torch.optim.Optimizer],
) -> None:
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for number, optimiser in enumerate(optimisers):
        for index, entries in optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{index}/{name}": tensor for name, tensor in entries.items()}
    header = {"format_version": 1, "identity": identity, "progress": asdict(progress)}
    write_json(folder / HISTORY_FILE, {"format_version": 1, "history": asdict(progress)["history"]})
    with whole_file(folder / STATE_FILE) as scratch:
        plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        safetensors.torch.save_file(plain, scratch, {"run": json.dumps(header)})


def _refuse_another_run(folder: Path, stored: dict[str, Any], wanted: dict[str, Any]) -> None:
    for name, value in json.loads(json.dumps(wanted)).items():
        if stored.get(name) != value:
            raise InputError(
                f"{folder} holds a run whose {name} is {stored.get(name)!r}, not {value!r}. "
                "Resume it with the same command, or train into another folder."
            )


def load_state(
    folder: Path, identity: dict[str, Any], network: nn.Module, optimisers: list[torch.optim.Optimizer]
) -> Progress:
    """Puts the network and the optimisers back as they were saved."""
    path = folder / STATE_FILE
    try:
        with safe_open(path, "pt") as stored:
            header = json.loads((stored.metadata() or {})["run"])
            tensors = {name: stored.get_tensor(name).clone() for name in stored.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, json.JSONDecodeError) as error:
        raise InputError(f"{path}: damaged or cut short ({error}). Train into another folder.") from error
    check_format_version(header, 1, path)
    _refuse_another_run(folder, header["identity"], identity)
    owned: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
    for name, tensor in tensors.items():
        owner, _, key = name.rpartition("/")
        owned[owner][key] = tensor
    network.load_state_dict(owned["network"])
    for number, optimiser in enumerate(optimisers):
        parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
        state = {
            # The fused optimiser needs each moment laid out in memory as its parameter is.
            index: {
                k: torch.empty_like(parameter).copy_(v) if v.shape == parameter.shape else v
                for k, v in entries.items()
            }
            for index, parameter in enumerate(parameters)
            if (entries := owned.get(f"{number}/{index}"))
        }
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    progress = header["progress"]
    return Progress(**progress | {"history": [Record(**record) for record in progress["history"]]})
