"""Runs ONNX models inside Triton's Python backend, for the build that lacks the native one.

NVIDIA's container never loads this file, so nothing that changes an answer belongs here.
"""

import json
import math
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

from metalith_core.published import CARD_MODEL_SUFFIX, COEFFICIENTS_GRAPH_FILE, GRAPH_FILE, published_card
from metalith_core.regions import SHARED_MEMORY
from metalith_core.sessions import open_checked, open_session, usable_cores
from metalith_serving.keeper import REGION_PREFIX

# Our small networks are quickest with one thread for each block of so many rows, which stay in its cache.
_CACHED_CELLS, _CACHED_IMAGES = 128, 32


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        _hide_own_regions()
        sys.unraisablehook = _ignore_capsule_name
        config = json.loads(arguments["model_config"])
        setting = config.get("parameters", {}).get("intra_op_thread_count", {}).get("string_value", 0)
        threads = int(setting) or usable_cores()
        folder = Path(arguments["model_repository"]) / arguments["model_version"]
        if config["name"].endswith(CARD_MODEL_SUFFIX):
            self.full = open_session(folder / GRAPH_FILE, threads)
        else:  # a damaged version fails to load, and the one before it goes on serving
            published_card(folder)
            self.full = open_checked(folder / GRAPH_FILE, threads)
        self.pool = ThreadPoolExecutor(threads)
        self.blockwise, self.block_rows = None, _CACHED_CELLS
        if (folder / COEFFICIENTS_GRAPH_FILE).exists():
            self.blockwise = open_checked(folder / COEFFICIENTS_GRAPH_FILE, 1)
        elif len(config["input"][0]["dims"]) > 1:
            self.blockwise, self.block_rows = open_session(folder / GRAPH_FILE, 1), _CACHED_IMAGES
        self.block_outputs = (
            {output.name for output in self.blockwise.get_outputs()} if self.blockwise else set()
        )
        self.inputs = [tensor["name"] for tensor in config["input"]]
        self.outputs = [tensor["name"] for tensor in config["output"]]

    def execute(self, requests: list[Any]) -> list[Any]:
        # Under numpy 2 this backend's as_numpy() and Tensor() give wrong data, silently. DLPack is right.
        columns = {
            name: [np.from_dlpack(triton.get_input_tensor_by_name(request, name)) for request in requests]
            for name in self.inputs
        }
        asked = [request.requested_output_names() or self.outputs for request in requests]
        needed = list({name for names in asked for name in names})
        results = self._run(needed, {name: np.concatenate(parts) for name, parts in columns.items()})
        cuts = np.cumsum([len(part) for part in columns[self.inputs[0]]])[:-1]
        pieces = {name: np.split(result, cuts) for name, result in zip(needed, results, strict=True)}
        return [
            triton.InferenceResponse([triton.Tensor.from_dlpack(name, pieces[name][i]) for name in names])
            for i, names in enumerate(asked)
        ]

    def _run(self, outputs: list[str], inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        session = self.blockwise
        if session is None or not self.block_outputs.issuperset(outputs):
            return self.full.run(outputs, inputs)
        ((name, rows),) = inputs.items()
        if len(rows) <= self.block_rows:
            return session.run(outputs, inputs)
        blocks = np.array_split(rows, math.ceil(len(rows) / self.block_rows))
        results = self.pool.map(lambda block: session.run(outputs, {name: block}), blocks)
        return [np.concatenate(parts) for parts in zip(*results, strict=True)]


def _hide_own_regions() -> None:
    """Both sides hold the backend's memory open by now, so its name can go.

    Then no kill can leave it behind, and no client can register it and write into the server.
    """
    maps = Path("/proc/self/maps").read_text()
    for name in set(re.findall(rf"{SHARED_MEMORY}/({REGION_PREFIX}\S+)", maps)):
        (SHARED_MEMORY / name).unlink(missing_ok=True)


def _ignore_capsule_name(unraisable: Any) -> None:
    """The backend frees a DLPack capsule rightly but marks it by a name that numpy would log each time."""
    if "PyCapsule_GetPointer" not in str(unraisable.exc_value):
        sys.__unraisablehook__(unraisable)
