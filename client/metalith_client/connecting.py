"""Choosing where the models run."""

import os
from collections.abc import Sequence
from typing import Any

from metalith_client.aio import AsyncModels
from metalith_client.models import Models
from metalith_core.errors import InputError
from metalith_core.files import PathLike

# Read when gRPC is imported. Otherwise it prints each failure that this client retries or raises.
os.environ.setdefault("GRPC_VERBOSITY", "ERROR")


def connect(
    address: str | Sequence[str] | None = None,
    *,
    model: PathLike | None = None,
    version: int | None = None,
    timeout_s: float | None = None,
    workers: int | None = None,
    device: str | None = None,
    token: str | None = None,
    tls: bool | PathLike | None = None,
    retries: int = 3,
    request_timeout_s: float = 60.0,
    shared_memory: bool = True,
) -> Models:
    """Models on Triton at "HOST:PORT", or in this process without an address. Nothing is opened until used.

    address: one server, or several as a list or with commas. They share the load and cover for each other.
    model: used in place of "spectrum" or "redcnn". A model's name, or a folder that `metalith export` wrote.
    version: the newest by default. Either way, one call never mixes two.
    timeout_s: for a whole call, or for each piece of a stream. No limit by default.
    workers: requests under way at once. By default one a core in process, and two a server.
    device: in process, "cpu", "cuda" or "tensorrt"; else METALITH_DEVICE, else "cpu".
    token: the server's token; else METALITH_TOKEN. It is sent only over TLS, which it turns on.
    tls: the certificate to trust, as a PEM file; else METALITH_TLS_CA. True trusts the public authorities.
    retries: how often a failed request is sent round the servers again.
    request_timeout_s: after this a silent server counts as failed.
    shared_memory: whether to use it with a server on this host that allows it.
    """
    limits = {"version": version, "timeout_s": timeout_s, "workers": workers}
    for name, value in (limits | {"request_timeout_s": request_timeout_s}).items():
        if value is not None and not value > 0:
            raise InputError(f"{name} is {value!r}. Give a number above 0.")
    if retries < 0:
        raise InputError(f"retries is {retries!r}. Give 0 or more.")
    if address is None:
        from metalith_client.local import LocalRuntime

        local = LocalRuntime(device or os.environ.get("METALITH_DEVICE") or "cpu", workers)
        return Models(local, model, version, timeout_s)
    if device is not None:
        raise InputError("A server chooses its own device. Give an address or a device, not both.")
    from metalith_client.channels import Dialer
    from metalith_client.fleet import Fleet
    from metalith_client.remote import RemoteRuntime

    fleet = Fleet(Dialer(address, token, tls), retries, request_timeout_s, shared_memory)
    return Models(RemoteRuntime(fleet, workers), model, version, timeout_s)


def connect_async(address: str | Sequence[str] | None = None, **options: Any) -> AsyncModels:
    """`connect` for asyncio: `async with connect_async(...) as models`."""
    return AsyncModels(connect(address, **options))
