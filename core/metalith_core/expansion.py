"""A model's compact output to spectra, written for speed: this is most of a client's work."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np

# Taken this many complex values at a time, the curves stay in the cache between the passes over them.
_BLOCK_VALUES = 2**16


def expand_into(coefficients: np.ndarray, basis: np.ndarray, out: np.ndarray) -> None:
    """Fills `out`, contiguous complex64 (N, 2, G), from coefficients (N, 4 K) and a basis (2, K, G, 2)."""
    _, rank, points, _ = basis.shape
    parts, curves = coefficients.reshape(-1, 2, rank), basis.reshape(2, rank, -1)
    rows, step = out.reshape(-1, points), max(16, _BLOCK_VALUES // points)
    scratch = np.empty((min(step, len(rows)), points), np.complex64)
    with _one_blas_thread() if len(rows) > 2 else nullcontext():
        for start in range(0, len(rows), step):
            t, part = rows[start : start + step], parts[start : start + step]
            below = scratch[: len(t)]
            # numpy divides complex numbers one at a time. These vectorised passes are far quicker.
            np.matmul(part[:, 1], curves[1], out=below.view(np.float32))
            np.square(below.view(np.float32), out=t.view(np.float32))
            norm = t.real + t.imag
            np.conj(below, out=below)
            below *= np.divide(1, norm, out=norm)
            np.matmul(part[:, 0], curves[0], out=t.view(np.float32))
            t *= below


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_lock, _limit, _users = threading.Lock(), ExitStack(), 0


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Callers bring their own threads, and idle BLAS threads spin on the cores that the network needs."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_blas().limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
