"""Who may reach a server, as Triton's flags. `metalith serve` and the container both use these."""

import ssl
from dataclasses import dataclass
from pathlib import Path

from metalith_core.errors import InputError
from metalith_core.files import read_text
from metalith_core.published import TOKEN_KEY, check_token
from metalith_serving.private_flag import PRIVATE_FLAG

LOOPBACK = "127.0.0.1"
_FOR_USERS = "inference,metadata,model-config,statistics"
# An API is shut by asking for a header that nobody can send, since no header's name holds a line break.
_SHUT = "shut\nfor-all=1"


@dataclass(frozen=True)
class Settings:
    """`host` is where gRPC listens, and `side_host` where HTTP and metrics do if they have a port."""

    host: str = LOOPBACK
    grpc_port: int = 8001
    http_port: int | None = None
    metrics_port: int | None = None
    side_host: str = LOOPBACK
    tls_cert: Path | None = None
    tls_key: Path | None = None
    token_file: Path | None = None
    watch: bool = True  # loads each version that is added to the repository

    def environment(self) -> dict[str, str]:
        """What `private_flag.start` needs beside the flags."""
        if not self.token_file:
            return {}
        token = read_text(self.token_file).strip()
        check_token(token, self.token_file)
        return {PRIVATE_FLAG: f"--grpc-restricted-protocol={_FOR_USERS}:{TOKEN_KEY}={token}"}

    def flags(self, repository: Path) -> list[str]:
        """These hold no secret, so the process list may show them."""
        flags = [
            f"--model-repository={repository}",
            "--disable-auto-complete-config",
            f"--grpc-address={self.host}",
            f"--grpc-port={self.grpc_port}",
            *self._tls(),
            *self._restrictions(),
        ]
        if self.watch:
            # Polling is safe here because `metalith export` adds a version in one atomic step. It also
            # turns off the load API, through which a client could upload code.
            flags += ["--model-control-mode=poll", "--repository-poll-secs=1"]
        for name, port in (("http", self.http_port), ("metrics", self.metrics_port)):
            listening = [f"--{name}-address={self.side_host}", f"--{name}-port={port}"]
            flags += listening if port else [f"--allow-{name}=false"]
        return flags

    def _tls(self) -> list[str]:
        if not (self.tls_cert or self.tls_key or self.token_file):
            return []
        if not (self.tls_cert and self.tls_key):
            raise InputError("TLS needs a certificate and its key, and a token needs TLS. Give both files.")
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.tls_cert, self.tls_key, password="")
        except OSError as error:
            raise InputError(
                f"{self.tls_cert}, {self.tls_key}: not a certificate and its key ({error.strerror}). "
                "Give PEM files, the key without a password."
            ) from error
        return [
            "--grpc-use-ssl=true",
            f"--grpc-server-cert={self.tls_cert}",
            f"--grpc-server-key={self.tls_key}",
        ]

    def _restrictions(self) -> list[str]:
        # These two let a client choose where the server writes files.
        grpc_closed = http_closed = "logging,trace"
        flags = []
        if self.token_file:
            flags.append(PRIVATE_FLAG)
            grpc_closed += ",shared-memory,model-repository"
            http_closed = f"{grpc_closed},{_FOR_USERS}"  # HTTP has no TLS: it answers health probes alone
        elif self.http_port:
            http_closed += ",shared-memory"  # any web page can post to a loopback port
        return [
            *flags,
            f"--grpc-restricted-protocol={grpc_closed}:{_SHUT}",
            f"--http-restricted-api={http_closed}:{_SHUT}",
        ]
