"""The container's entry point: builds engines if asked, then runs Triton. Arguments go on to Triton."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from metalith_core.errors import InputError, MetalithError
from metalith_serving import private_flag
from metalith_serving.settings import Settings

EVERY_ADDRESS = "0.0.0.0"  # of the container; what is published is up to Compose or Kubernetes


def _choice(environment: Mapping[str, str], name: str, *choices: str) -> str:
    value = environment.get(name) or choices[0]
    if value not in choices:
        raise InputError(f"{name} is {value!r}. Set it to {' or '.join(choices)}.")
    return value


def _settings(environment: Mapping[str, str]) -> Settings:
    files = {
        name: Path(value)
        for name in ("tls_cert", "tls_key", "token_file")
        if (value := environment.get(f"METALITH_{name.upper()}"))
    }
    return Settings(
        EVERY_ADDRESS,
        grpc_port=8001,
        http_port=8000,
        metrics_port=8002,
        side_host=EVERY_ADDRESS,
        tls_cert=files.get("tls_cert"),
        tls_key=files.get("tls_key"),
        token_file=files.get("token_file"),
        watch=_choice(environment, "METALITH_UPDATES", "never", "watch") == "watch",
    )


def commands(environment: Mapping[str, str]) -> list[list[str]]:
    """What to run, in order. Triton is last."""
    repository, steps = Path(environment.get("METALITH_REPOSITORY", "/models")), []
    if _choice(environment, "METALITH_BACKEND", "onnxruntime", "tensorrt") == "tensorrt":
        engines = Path("/engines/repository")
        steps.append([sys.executable, "-m", "metalith_export.engines", str(repository), str(engines)])
        repository = engines
    # One pool for all sessions: by default each instance of each version would start a thread a core.
    threads = ["--backend-config=onnxruntime,enable-global-threadpool=1"]
    if count := environment.get("METALITH_THREADS"):
        threads.append(f"--backend-config=onnxruntime,intra_op_thread_count={count}")
    return [*steps, ["tritonserver", *_settings(environment).flags(repository), *threads]]


def main() -> None:
    try:
        *steps, last = commands(os.environ)
        environment = os.environ | _settings(os.environ).environment()
        for step in steps:
            if code := subprocess.run(step).returncode:
                sys.exit(code)
        triton = private_flag.start([*last, *sys.argv[1:]], environment)
    except MetalithError as error:
        sys.exit(f"error: {error}")
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda number, _: triton.send_signal(number))
    code = triton.wait()
    sys.exit(code if code >= 0 else 128 - code)  # as a shell reports a signal


if __name__ == "__main__":
    main()
