"""The text of each `config.pbtxt`. It needs no protobuf, which Triton's container lacks for Python."""

from collections.abc import Sequence
from typing import Literal

from metalith_core.card import TensorSpec
from metalith_core.published import CARD_MODEL_SUFFIX, PART_INPUT, PART_OUTPUT, WEIGHTS_ID, Export

# A size near what clients send: engines are tuned for it, and instances warm up on it.
USUAL_BATCH = 512

_VERSIONS = """\
# The version before the newest stays loaded, so that calls pinned to it finish during an update.
version_policy { latest { num_versions: 2 } }"""

_FULL_PRECISION = """\
# On a GPU, TF32 would round about as much as the model errs.
optimization {
  execution_accelerators {
    gpu_execution_accelerator [ { name: "cuda" parameters { key: "use_tf32" value: "0" } } ]
  }
}"""


def _tensors(side: str, tensors: Sequence[tuple[str, str, Sequence[int]]]) -> str:
    rows = [
        f'  {{ name: "{name}" data_type: TYPE_{kind} dims: {list(dims)} }}' for name, kind, dims in tensors
    ]
    return f"{side} [\n" + ",\n".join(rows) + "\n]"


def _warm_up(tensor: TensorSpec, batch: int) -> str:
    return f"""\
model_warmup {{
  name: "batch of {batch}"
  batch_size: {batch}
  inputs {{
    key: "{tensor.name}"
    value {{ data_type: TYPE_FP32 dims: {list(tensor.shape)} zero_data: true }}
  }}
}}"""


def usual_batch(export: Export) -> int:
    return min(USUAL_BATCH, export.max_batch_size // 8)


def model_config(
    name: str, tensor: TensorSpec, export: Export, backend: Literal["onnxruntime", "tensorrt"] = "onnxruntime"
) -> str:
    outputs = [(output.name, "FP32", output.shape) for output in export.outputs]
    if backend == "tensorrt":
        placement = [f"instance_group [ {{ count: {export.instances} kind: KIND_GPU }} ]"]
    else:
        placement = [
            "# This many on each GPU, or on the CPU where there is none.",
            f"instance_group [ {{ count: {export.instances} kind: KIND_AUTO }} ]",
            _FULL_PRECISION,
        ]
    lines = [
        f'name: "{name}"',
        f'backend: "{backend}"',
        f"max_batch_size: {export.max_batch_size}",
        _tensors("input", [(tensor.name, "FP32", tensor.shape)]),
        _tensors("output", [*outputs, (WEIGHTS_ID, "INT32", (1,))]),
        _VERSIONS,
        "# Requests that wait for a busy instance are joined, and none is held back. A full queue refuses.",
        "dynamic_batching { default_queue_policy { max_queue_size: 1024 } }",
        *placement,
        "# The whole network runs on rows of zeros, even where the guard refuses them.",
        *(_warm_up(tensor, batch) for batch in (1, usual_batch(export))),
    ]
    return "\n".join(lines) + "\n"


def card_config(name: str) -> str:
    lines = [
        f"# Version N returns the card (part 0), basis (1) or reference (2) of version N of {name}.",
        f'name: "{name}{CARD_MODEL_SUFFIX}"',
        'backend: "onnxruntime"',
        "max_batch_size: 0",
        _tensors("input", [(PART_INPUT, "INT32", (1,))]),
        _tensors("output", [(PART_OUTPUT, "UINT8", (-1,)), (WEIGHTS_ID, "INT32", (1,))]),
        _VERSIONS,
        "instance_group [ { count: 1 kind: KIND_CPU } ]",
        'parameters { key: "intra_op_thread_count" value { string_value: "1" } }',
    ]
    return "\n".join(lines) + "\n"
