"""Testing a live server: every model's outputs against PyTorch's, its guards, and its speed."""

import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from metalith_client.channels import open_channels
from metalith_client.endpoint import Endpoint
from metalith_client.errors import ModelNotFoundError, ServerError
from metalith_client.jobs import HologramsJob, SpectraJob
from metalith_client.pipeline import Batch
from metalith_client.remote import RemoteRuntime
from metalith_client.runtime import Call, Version
from metalith_core.card import TensorSpec
from metalith_core.errors import CheckError
from metalith_core.published import CARD_MODEL_SUFFIX, Part
from metalith_core.reference import Reference, Run, expanded

_TIMEOUT_S = 120.0


@dataclass(frozen=True)
class Finding:
    address: str
    model: str
    version: int
    problem: str | None = None
    worst_error: float | None = None
    latency_ms: float | None = None  # the median for one sample
    samples_per_s: float | None = None  # whole spectra or images, through this client


def check_server(address: str, min_rate: float = 0, seconds: float = 0.5) -> Iterator[Finding]:
    """A finding for each loaded version on each server. Speed is measured for `seconds` a version."""
    for channel in open_channels(address, None, None):
        endpoint = Endpoint(channel, shared_memory=True)
        with closing(RemoteRuntime([endpoint], None, 1, _TIMEOUT_S)) as runtime:
            for name, number in _loaded(runtime):
                try:
                    version = runtime.find(None, name, number, Call(None))
                    yield _finding(endpoint, runtime, version, min_rate, seconds)
                except (CheckError, ServerError) as error:
                    yield Finding(endpoint.address, name, number, str(error))


def _loaded(runtime: RemoteRuntime) -> list[tuple[str, int]]:
    """From the companions, so that a model which failed to load is reported and others' models are not."""

    def ask(endpoint: Endpoint, timeout_s: float) -> list[tuple[str, int]]:
        loaded = endpoint.ask("ModelStatistics", min(timeout_s, 5)).model_stats
        ours = [entry for entry in loaded if entry.name.endswith(CARD_MODEL_SUFFIX)]
        if not ours:
            raise ModelNotFoundError(f"{endpoint.address} serves no model that `metalith export` wrote.")
        return sorted((entry.name.removesuffix(CARD_MODEL_SUFFIX), int(entry.version)) for entry in ours)

    return runtime.attempt(ask, Call(None))


def _finding(
    endpoint: Endpoint, runtime: RemoteRuntime, version: Version, min_rate: float, seconds: float
) -> Finding:
    def runner(output: TensorSpec) -> Run:
        def run(inputs: np.ndarray) -> np.ndarray:
            outputs: list[np.ndarray] = []
            for start in range(0, len(inputs), version.max_batch_size):
                rows = inputs[start : start + version.max_batch_size]
                runtime.run(version, rows, output, lambda given: outputs.append(given.copy()), Call(None))
            return np.concatenate(outputs)

        return run

    data, _ = endpoint.part(version.name, version.number, Part.REFERENCE, _TIMEOUT_S)
    reference, runs = Reference.from_bytes(data), [runner(version.card.output)]
    if version.basis is not None:
        runs.append(expanded(runner(version.smallest_output), version.basis))
    error = reference.check(runs, (1, 7, version.max_batch_size))
    latency_ms, rate = _speed(runtime, version, reference.inputs, seconds)
    slow = f"{rate:,.0f} samples a second is below the {min_rate:,.0f} asked for" if rate < min_rate else None
    return Finding(endpoint.address, version.name, version.number, slow, error, latency_ms, rate)


def _speed(
    runtime: RemoteRuntime, version: Version, inputs: np.ndarray, seconds: float
) -> tuple[float, float]:
    job = SpectraJob(version, None) if version.card.kind == "spectrum" else HologramsJob(version)
    many = np.resize(
        inputs, (2 * runtime.workers * min(job.most_rows, runtime.request_rows), *inputs.shape[1:])
    )
    with ThreadPoolExecutor(runtime.workers) as pool:

        def median_s(rows: np.ndarray, budget_s: float) -> float:
            times: list[float] = []
            while sum(times) < budget_s or not times:
                start = time.perf_counter()
                Batch(runtime, pool, job, rows, Call(None)).result()
                times.append(time.perf_counter() - start)
            return statistics.median(times)

        return 1e3 * median_s(inputs[:1], seconds / 5), len(many) / median_s(many, seconds * 4 / 5)
