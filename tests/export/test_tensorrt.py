"""TensorRT as far as it goes without a GPU: engines are really built, but not run."""

import json
import platform
import shutil
import subprocess
import sys

import pytest
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelInstanceGroup

from metalith_core.errors import CheckError, InputError
from metalith_core.models import find_model
from metalith_core.sessions import open_session
from metalith_export import engines
from metalith_export.builder import build_plan


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="no builder here")
@pytest.mark.filterwarnings("ignore:.*Timing cache operations are no-ops")  # in this builder alone
@pytest.mark.parametrize("kind", ["shipped", "published", "half", "hologram"])
def test_tensorrt_builds_an_engine_from_each_graph(exported, tmp_path, kind):
    import tensorrt_rtx as trt

    version, cache = exported.get(kind) or find_model(None), tmp_path / "timing.cache"
    cache.write_bytes(b"damaged" * (kind == "half"))
    plan = build_plan(trt, trt.Logger(trt.Logger.ERROR), version, cache)
    assert len(plan) > (version / "weights.safetensors").stat().st_size / 4  # it found the side file
    assert len(cache.read_bytes()) > len(b"damaged")


class StandInGpu:
    """Runs the ONNX graph in an engine's place, to test what is done with engines and their checks."""

    def __init__(self, name="A", error=0.0):
        self.fits, self.error, self.built = {"gpu": name, "tensorrt": "11"}, error, 0

    def build(self, version, timing_cache):
        self.built += 1
        return str(version / "model.onnx").encode()

    def runner(self, plan, input_name, output_name):
        session = open_session(plan.decode(), 1)
        return lambda inputs: session.run([output_name], {input_name: inputs})[0] * (1 + self.error)


@pytest.fixture
def build(exported, tmp_path, monkeypatch):
    for name in ("spectrum", "spectrum_card"):
        shutil.copytree(exported["resonant"].parents[1] / name, tmp_path / "models" / name)

    def run(gpu, output="engines"):
        monkeypatch.setattr(engines, "Gpu", lambda: gpu)
        engines.build_engines(tmp_path / "models", tmp_path / output, lambda line: None)
        return gpu.built

    return run


def test_engines_are_recorded_kept_and_rebuilt_for_another_gpu(build, tmp_path):
    assert [build(StandInGpu("A")), build(StandInGpu("A")), build(StandInGpu("B"))] == [1, 0, 1]
    model = tmp_path / "engines/spectrum"
    assert json.loads((model / "1/engine.json").read_text())["gpu"] == "B"
    assert (model / "1/model.plan").is_file()
    assert (tmp_path / "engines/spectrum_card/1/model.onnx").is_file()
    config = text_format.Parse((model / "config.pbtxt").read_text(), ModelConfig())
    assert (config.backend, config.instance_group[0].kind) == ("tensorrt", ModelInstanceGroup.KIND_GPU)

    for name in ("spectrum", "spectrum_card"):
        shutil.copytree(tmp_path / "models" / name / "1", tmp_path / "models" / name / "2")
    assert build(StandInGpu("B")) == 1
    assert (model / "2/model.plan").is_file()


def test_an_engine_that_rounds_like_tf32_is_not_published(build, tmp_path):
    with pytest.raises(CheckError, match="It was not published"):
        build(StandInGpu(error=2**-10))
    assert not list(tmp_path.glob("engines/*/*"))


def test_engines_never_replace_an_onnx_model(build):
    with pytest.raises(InputError, match="folder of their own"):
        build(StandInGpu(), "models")


def test_without_tensorrt_the_command_says_so_and_needs_no_torch(tmp_path):
    hidden = "tensorrt tensorrt_bindings torch onnx onnxruntime"
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({hidden.split()})); import metalith.cli as c; c.main()"
    )
    command = [sys.executable, "-c", program, "export", "--tensorrt", "-o", tmp_path / "engines"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert "lacks: TensorRT" in done.stderr
    assert not list(tmp_path.iterdir())
