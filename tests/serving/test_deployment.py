"""The lab recipe on the real server, and the container files by their linters: no image is built here."""

import http.client
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import tritonclient.grpc as triton
import yaml

from metalith_client import AuthenticationError, InputError, ServerUnavailableError, connect
from metalith_client.channels import Dialer, Target
from metalith_client.endpoint import Endpoint
from metalith_serving import Settings, container, running

SERVING = Path(__file__).parents[2] / "serving"


def lint(tool, *arguments):
    done = subprocess.run([Path(sys.executable).with_name(tool), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_lab_server_answers_only_with_tls_and_the_token(tiny, lab_files, monkeypatch):
    token, certificate = lab_files["token_file"].read_text(), lab_files["tls_cert"]
    with running(tiny.single, Settings(grpc_port=0, http_port=0, **lab_files)) as server:
        address = f"localhost:{server.settings.grpc_port}"
        keeper = psutil.Process(server.pid)
        shown = [" ".join(process.cmdline()) for process in (keeper, *keeper.children(recursive=True))]
        assert "--grpc-use-ssl" in shown[1] and token.strip() not in "".join(shown)
        for where, options, error, message in [
            (address, {"tls": certificate}, AuthenticationError, "wants a token"),
            (address, {"tls": certificate, "token": "x" * 64}, AuthenticationError, "wants a token"),
            (address, {"token": token}, AuthenticationError, "not trusted"),
            (server.address, {"tls": certificate, "token": token}, AuthenticationError, "host name"),
            (address, {}, ServerUnavailableError, "METALITH_TLS_CA"),
        ]:
            with connect(where, retries=0, **options) as models, pytest.raises(error, match=message):
                models.spectra(tiny.cells[:1])

        monkeypatch.setenv("METALITH_TOKEN", token)
        monkeypatch.setenv("METALITH_TLS_CA", str(certificate))
        with connect(address) as models:
            assert np.abs(models.spectra(tiny.cells).t - tiny.t[1]).max() < 1e-5

        # One replica of a name that has several is dialled by number, and checked by name.
        replica = Endpoint(
            Target("localhost", server.settings.grpc_port, "127.0.0.1"), Dialer(address), False
        )
        assert replica.versions("spectrum", 30) == [1]
        replica.close()

        with triton.InferenceServerClient(address, ssl=True, root_certificates=certificate) as stock:
            header = {"triton-grpc-protocol-token": token.strip()}
            assert stock.get_model_metadata("spectrum", headers=header).name == "spectrum"
            tensor = triton.InferInput("cells", (1, 27), "FP32")
            tensor.set_data_from_numpy(tiny.cells[:1].encode(tiny.library))
            for refused in (
                lambda: stock.infer("spectrum", [tensor]),
                lambda: stock.get_system_shared_memory_status(headers=header),
                lambda: stock.unload_model("spectrum", headers=header),
                lambda: stock.get_log_settings(headers=header),
            ):
                with pytest.raises(triton.InferenceServerException, match="restricted"):
                    refused()

        for method, path, status in [
            ("GET", "/v2/health/ready", 200),
            ("GET", "/v2/health/live", 200),
            ("GET", "/v2/models/spectrum", 403),
            ("GET", "/v2/models/spectrum/config", 403),
            ("POST", "/v2/models/spectrum/infer", 403),
            ("POST", "/v2/models/spectrum/generate", 403),
            ("POST", "/v2/repository/index", 403),
        ]:
            connection = http.client.HTTPConnection("127.0.0.1", server.settings.http_port)
            connection.request(method, path, "{}" if method == "POST" else None, {"token": token.strip()})
            assert connection.getresponse().status == status, path


def test_the_container_applies_the_lab_recipe_unseen_and_passes_a_stop_on(lab_files, tmp_path):
    (stand_in := tmp_path / "tritonserver").write_text(
        f"#!{sys.executable}\nimport json, signal, sys, time\n"
        "signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))\n"
        "print(json.dumps([sys.argv, open('/proc/self/cmdline').read()]), flush=True)\ntime.sleep(60)"
    )
    stand_in.chmod(0o755)
    names = yaml.safe_load((SERVING / "compose.lab.yaml").read_text())["services"]["triton"]["environment"]
    files = {name: str(lab_files[name.removeprefix("METALITH_").lower()]) for name in names}
    command = [sys.executable, "-m", container.__name__, "--log-verbose=1"]
    with subprocess.Popen(
        command, env=os.environ | files | {"PATH": str(tmp_path)}, stdout=subprocess.PIPE
    ) as entry:
        flags, shown = json.loads(entry.stdout.readline())
        entry.terminate()
        assert entry.wait() == 7
    token = lab_files["token_file"].read_text().strip()
    assert "--grpc-use-ssl=true" in shown and token not in shown
    assert flags[-1] == "--log-verbose=1"
    assert any(re.match("--http-restricted-api=.*inference", flag) for flag in flags)
    assert any(re.match(f"--grpc-restricted-protocol=inference.*:token={token}$", flag) for flag in flags)


def test_the_container_builds_engines_before_it_serves_them():
    build, serve = container.commands({"METALITH_BACKEND": "tensorrt"})
    assert build[1:4] == ["-m", "metalith_export.engines", "/models"]
    assert f"--model-repository={build[4]}" in serve
    with pytest.raises(InputError, match="onnxruntime or tensorrt"):
        container.commands({"METALITH_BACKEND": "trt"})


def test_the_containers_code_needs_only_what_the_dockerfile_installs():
    program = (
        "import sys; before = set(sys.modules); import metalith_export.engines, metalith_serving.container;"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    imported = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert [
        n for n in imported.split() if n[0] != "_" and n not in (SERVING / "Dockerfile").read_text()
    ] == []


def test_the_dockerfile_passes_its_linter_and_pins_its_image():
    lint("hadolint", SERVING / "Dockerfile")
    assert re.search(r"^FROM \S+tritonserver:\d\d\.\d\d-py3$", (SERVING / "Dockerfile").read_text(), re.M)


def test_compose_files_fit_their_schema_and_publish_on_loopback():
    lint("check-jsonschema", "--builtin-schema", "vendor.compose-spec", *SERVING.glob("compose*.yaml"))
    for name in ("compose.yaml", "compose.gpu.yaml"):
        ports = yaml.safe_load((SERVING / name).read_text())["services"]["triton"].get("ports", [])
        assert all(port.startswith("127.0.0.1:") for port in ports)


def test_kubernetes_manifests_fit_their_schema():
    manifests = [path for path in SERVING.glob("kubernetes/base/*.yaml") if path.name != "kustomization.yaml"]
    assert lint("kubernetes-validate", "--strict", *manifests).count("passed") == 5


@pytest.mark.skipif(not shutil.which("kubectl"), reason="needs kubectl for its kustomize")
def test_the_gpu_overlay_renders_to_valid_manifests(tmp_path):
    rendered = tmp_path / "gpu.yaml"
    subprocess.run(["kubectl", "kustomize", SERVING / "kubernetes/gpu", "-o", rendered], check=True)
    assert lint("kubernetes-validate", "--strict", rendered).count("passed") == 5
    assert "nvidia.com/gpu: 1" in rendered.read_text()
