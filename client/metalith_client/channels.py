"""From what a user gives, an address with perhaps a token and a certificate, to gRPC channels."""

import ipaddress
import os
import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass

import grpc

from metalith_core.errors import InputError
from metalith_core.files import PathLike, read_text
from metalith_core.published import TOKEN_HEADER, check_token

_OPTIONS = (
    ("grpc.max_receive_message_length", -1),  # the default of 4 MiB holds only 261 full spectra
    ("grpc.max_send_message_length", -1),
    ("grpc.use_local_subchannel_pool", 1),  # else a new client inherits an old one's pause after a failure
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.min_reconnect_backoff_ms", 3000),  # despite its name, the time allowed for connecting
)


@dataclass(frozen=True)
class Channel:
    address: str
    grpc: grpc.Channel
    metadata: tuple[tuple[str, str], ...]
    is_local: bool


def open_channels(
    address: str | Sequence[str], token: str | None, tls: bool | PathLike | None
) -> list[Channel]:
    given = address.split(",") if isinstance(address, str) else address
    addresses = list(dict.fromkeys(entry.strip() for entry in given)) or [""]
    token = (token or os.environ.get("METALITH_TOKEN", "")).strip()
    if tls is None:
        tls = os.environ.get("METALITH_TLS_CA") or bool(token)
    if token:
        check_token(token, "The token")
        if not tls:
            raise InputError("A token is sent only over TLS. Give tls the server's certificate.")
    metadata = ((TOKEN_HEADER, token),) if token else ()
    credentials = _credentials(tls) if tls else None
    return [_open(entry, credentials, metadata) for entry in addresses]


def _credentials(tls: bool | PathLike) -> grpc.ChannelCredentials:
    if isinstance(tls, bool):
        return grpc.ssl_channel_credentials()
    if "-----BEGIN CERTIFICATE-----" not in (text := read_text(tls)):
        raise InputError(f"{tls}: holds no certificate. Give the server's certificate as a PEM file.")
    return grpc.ssl_channel_credentials(text.encode())


def _open(
    address: str, credentials: grpc.ChannelCredentials | None, metadata: tuple[tuple[str, str], ...]
) -> Channel:
    parts = re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:.]+\]):([0-9]{1,5})", address)
    if not parts or not 0 < int(parts[2]) < 65536:
        raise InputError(f"The server's address is {address!r}. Give HOST:PORT, as in localhost:8001.")
    is_local = _is_this_host(parts[1].strip("[]"))
    # A name with several addresses, such as a headless Kubernetes service, gets a connection to each.
    extra = ("grpc.enable_http_proxy", 0) if is_local else ("grpc.lb_policy_name", "round_robin")
    target, options = f"dns:///{address}", (*_OPTIONS, extra)
    if credentials:
        return Channel(address, grpc.secure_channel(target, credentials, options), metadata, is_local)
    return Channel(address, grpc.insecure_channel(target, options), metadata, is_local)


def _is_this_host(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() in ("localhost", socket.gethostname().lower())
