"""What is checked of a repository before this machine's Triton is started on it."""

from pathlib import Path

from metalith_core.card import CARD_FILE, WEIGHTS_FILE
from metalith_core.errors import InputError
from metalith_core.files import read_text
from metalith_core.models import versions
from metalith_core.published import CONFIG_FILE, model_names, published_card

# Triton prefers any of these in a model's folder to its own backend.
_CODE = ("*.py", "*.pyc", "*.so", "triton_python_backend_stub")


def checked_bytes(repository: Path) -> int:
    """The size of the weights that Triton will load, after checking them and that no model brings code."""
    total = 0
    for model in (repository / name for name in model_names(repository)):
        _check_config(model / CONFIG_FILE)
        if code := next((path for pattern in _CODE for path in model.rglob(pattern)), None):
            raise InputError(f"{code}: Triton would run this code. Serve only what `metalith export` wrote.")
        for folder in (model / str(number) for number in versions(model)[-2:]):
            if (folder / CARD_FILE).exists():
                published_card(folder)
                total += (folder / WEIGHTS_FILE).stat().st_size
    return total


def _check_config(path: Path) -> None:
    from google.protobuf import text_format
    from tritonclient.grpc.model_config_pb2 import ModelConfig

    try:
        config = text_format.Parse(read_text(path), ModelConfig())
    except text_format.ParseError as error:
        raise InputError(f"{path}:{error}") from error
    if config.backend != "onnxruntime":
        raise InputError(
            f"{path}: the backend is {config.backend!r}, and `metalith serve` runs ONNX on the CPU. "
            "Use the container (docs/deployment.md)."
        )
    if config.runtime or config.default_model_filename or "EXECUTION_ENV_PATH" in config.parameters:
        raise InputError(
            f"{path}: names a file that Triton would run. Serve only what `metalith export` wrote."
        )
