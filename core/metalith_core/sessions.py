"""Opening a graph in ONNX Runtime, alike for the export's checks, the client and the local server."""

import contextlib
import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metalith_core.errors import InputError

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

# TF32, which the CUDA provider uses by default, rounds about as much as a good surrogate errs.
_CUDA = ("CUDAExecutionProvider", {"use_tf32": "0"})
PROVIDERS: dict[str, list[tuple[str, dict[str, Any]]]] = {
    "cpu": [("CPUExecutionProvider", {})],
    "cuda": [_CUDA],
    "tensorrt": [("TensorrtExecutionProvider", {}), _CUDA],
}


def usable_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def open_session(
    graph: Path, threads: int, device: str = "cpu", tensorrt_options: dict[str, Any] | None = None
) -> "InferenceSession":
    """A session on `device`, or an error: left alone, ONNX Runtime falls back to the CPU."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # what matters is raised
    # Idle threads that spin would take the cores from other sessions and from the caller.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A memory plan is kept for each batch size met, and a server meets thousands.
    options.enable_mem_pattern = False
    providers = list(PROVIDERS[device])
    wanted = providers[0][0]
    if device == "tensorrt":
        providers[0] = (wanted, tensorrt_options or {})
    if device != "cpu" and wanted in onnxruntime.get_available_providers():
        with contextlib.redirect_stdout(io.StringIO()):
            onnxruntime.preload_dlls()  # finds CUDA and cuDNN that pip installed
    try:
        if wanted not in onnxruntime.get_available_providers():
            raise RuntimeError(f"this build of ONNX Runtime has no {wanted}")
        session = onnxruntime.InferenceSession(str(graph), options, providers, enable_fallback=False)
        if session.get_providers()[0] != wanted:
            raise RuntimeError(f"{wanted} did not start")
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        remedy = (
            "Export the model again."
            if device == "cpu"
            else "That needs an NVIDIA GPU, onnxruntime-gpu, CUDA and cuDNN"
            f"{' and TensorRT' if device == 'tensorrt' else ''}. Install them, or use the device cpu."
        )
        reason = str(error).strip().splitlines()[0][:300]
        raise InputError(f"{graph}: cannot run on {device} ({reason}). {remedy}") from error
    return session
