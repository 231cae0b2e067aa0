"""Testing a live server: every model's outputs against PyTorch's, its guards, and its speed."""

import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from metalith_client.channels import Dialer
from metalith_client.endpoint import Endpoint
from metalith_client.errors import ModelNotFoundError, ServerError
from metalith_client.fleet import Fleet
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
    dialer = Dialer(address)
    for target in dialer.targets():
        fleet = Fleet(dialer.only(target), 1, _TIMEOUT_S, shared_memory=True)
        with closing(RemoteRuntime(fleet)) as runtime:
            for name, number in fleet.attempt(_loaded, Call(None)):
                try:
                    version = runtime.find(None, name, number, Call(None))
                    error, inputs = _compare(fleet, runtime, version)
                    latency_ms, rate = _speed(runtime, version, inputs, seconds)
                except (CheckError, ServerError) as failure:
                    yield Finding(str(target), name, number, str(failure))
                    continue
                slow = f"{rate:,.0f} samples a second is below the {min_rate:,.0f} asked for"
                yield Finding(
                    str(target), name, number, slow if rate < min_rate else None, error, latency_ms, rate
                )


def _loaded(endpoint: Endpoint, timeout_s: float) -> list[tuple[str, int]]:
    """From the companions, so that a model which failed to load is reported and others' models are not."""
    loaded = endpoint.ask("ModelStatistics", min(timeout_s, 5)).model_stats
    ours = [entry for entry in loaded if entry.name.endswith(CARD_MODEL_SUFFIX)]
    if not ours:
        raise ModelNotFoundError(f"{endpoint.address} serves no model that `metalith export` wrote.")
    return sorted((entry.name.removesuffix(CARD_MODEL_SUFFIX), int(entry.version)) for entry in ours)


def _compare(fleet: Fleet, runtime: RemoteRuntime, version: Version) -> tuple[float, np.ndarray]:
    """The worst error against the version's stored outputs, and the inputs of those."""

    def runner(output: TensorSpec) -> Run:
        def run(inputs: np.ndarray) -> np.ndarray:
            outputs: list[np.ndarray] = []
            for start in range(0, len(inputs), version.max_batch_size):
                rows = inputs[start : start + version.max_batch_size]
                runtime.run(version, rows, output, lambda given: outputs.append(given.copy()), Call(None))
            return np.concatenate(outputs)

        return run

    data, _ = fleet.attempt(
        lambda endpoint, timeout_s: endpoint.part(version.name, version.number, Part.REFERENCE, timeout_s),
        Call(None),
    )
    reference, runs = Reference.from_bytes(data), [runner(version.card.output)]
    if version.basis is not None:
        runs.append(expanded(runner(version.smallest_output), version.basis))
    return reference.check(runs, (1, 7, version.max_batch_size)), reference.inputs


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
