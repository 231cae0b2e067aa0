"""Running models on one or more Triton servers: spreading the load, failing over and retrying."""

import random
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from metalith_client.endpoint import Endpoint
from metalith_client.errors import (
    AuthenticationError,
    ModelNotFoundError,
    ServerError,
    ServerUnavailableError,
)
from metalith_client.runtime import Call, Take, Version
from metalith_core.card import Card, TensorSpec
from metalith_core.files import PathLike
from metalith_core.models import find_model

T = TypeVar("T")
REFRESH_S = 1.0  # how soon a new version is noticed
_LOOKUP_TIMEOUT_S = 5.0
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 2.0


@dataclass(eq=False)
class _Server:
    endpoint: Endpoint
    busy: int = 0
    last_used: float = 0.0
    avoid_until: float = 0.0


class RemoteRuntime:
    request_rows = 512

    def __init__(
        self, endpoints: list[Endpoint], workers: int | None, retries: int, request_timeout_s: float
    ) -> None:
        self.workers = workers or 4 * len(endpoints)
        self._servers = [_Server(endpoint) for endpoint in endpoints]
        random.SystemRandom().shuffle(self._servers)  # or all short-lived clients would meet on the first
        self._retries, self._request_timeout_s = retries, request_timeout_s
        self._found: dict[tuple[PathLike | None, str, int | None], tuple[Version, float]] = {}
        self._lock = threading.Lock()
        # Also frees shared memory for a client that is dropped, or left open at exit.
        self._finalize = weakref.finalize(self, _close, endpoints)

    def find(self, model: PathLike | None, default: str, number: int | None, call: Call) -> Version:
        known, checked = self._found.get((model, default, number), (None, 0.0))
        if known and time.monotonic() - checked < REFRESH_S:
            return known
        name, sha256 = _served_name(model, default)

        def look_up(endpoint: Endpoint, timeout_s: float) -> Version:
            version = endpoint.find(name, number, known, min(timeout_s, _LOOKUP_TIMEOUT_S))
            if sha256 not in (None, version.card.weights_sha256):
                raise ModelNotFoundError(
                    f"{endpoint.address} serves other weights as {name} than those in {model}. "
                    "Serve that repository, or give the model by its served name."
                )
            return version

        version = self.attempt(look_up, call)
        self._found[model, default, number] = version, time.monotonic()
        return version

    def run(self, version: Version, inputs: np.ndarray, output: TensorSpec, take: Take, call: Call) -> None:
        try:
            self.attempt(lambda endpoint, limit: endpoint.run(version, inputs, output, take, limit), call)
        except ModelNotFoundError:
            self._found.clear()
            raise

    def attempt(self, request: Callable[[Endpoint, float], T], call: Call) -> T:
        """Tries the servers in turn, the least busy first. Only a server that is down is tried again."""
        errors: dict[_Server, ServerError] = {}
        untried = list(self._servers)
        for retry in range(self._retries + 1):
            if retry:
                pause = min(_FIRST_PAUSE_S * 2 ** (retry - 1), _LONGEST_PAUSE_S)
                time.sleep(min(pause * random.SystemRandom().uniform(1, 1.5), call.remaining_s()))
            while untried:
                timeout_s = min(call.remaining_s(), self._request_timeout_s)
                server = self._take(untried)
                started = time.monotonic()
                try:
                    return request(server.endpoint, timeout_s)
                except ServerError as error:
                    errors[server] = error
                    # The longer a failure kept us waiting, the longer that server is the last choice.
                    now = time.monotonic()
                    server.avoid_until = now + max(1.0, 10 * (now - started))
                finally:
                    with self._lock:
                        server.busy -= 1
            untried = [server for server in errors if isinstance(errors[server], ServerUnavailableError)]
            if not untried:
                break
        call.remaining_s()
        raise _most_telling(list(errors.values()))

    def _take(self, choices: list[_Server]) -> _Server:
        with self._lock:
            now = time.monotonic()
            server = min(choices, key=lambda s: (s.avoid_until > now, s.busy, s.last_used))
            server.busy, server.last_used = server.busy + 1, now
        choices.remove(server)
        return server

    def close(self) -> None:
        self._finalize()


def _close(endpoints: list[Endpoint]) -> None:
    for endpoint in endpoints:
        endpoint.close()


def _most_telling(errors: list[ServerError]) -> ServerError:
    """One error for all servers, of the kind that a server which did answer gave."""
    first = min(
        errors, key=lambda e: (isinstance(e, ServerUnavailableError), not isinstance(e, AuthenticationError))
    )
    return type(first)("\n".join(sorted(map(str, errors))))


def _served_name(model: PathLike | None, default: str) -> tuple[str, str | None]:
    """A model's name on a server and, if it was given as a folder here, the hash that it must have."""
    name = str(model or default)
    if model is None or (Path(name).name == name and not Path(name).is_dir()):
        return name, None
    folder = find_model(model, default).resolve()
    return folder.parent.name if folder.name.isdecimal() else default, Card.read(folder).weights_sha256
