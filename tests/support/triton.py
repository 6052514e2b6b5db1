"""NVIDIA's Triton server on the CPU, serving the shipped ONNX files.

Its build on PyPI has only the Python backend, so each model gets the shipped configuration with that one word changed,
and a few lines that call ONNX Runtime.
"""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

ENVIRONMENT = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ardswatch-tests" / "triton"
_PACKAGES = ENVIRONMENT / "lib/python3.11/site-packages"
_SERVER = _PACKAGES / "pytriton/tritonserver"
_MODEL_PY = """
from pathlib import Path

import numpy as np
import onnxruntime
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, _):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(Path(__file__).with_name("model.onnx"), options)
        self.names = [output.name for output in self.session.get_outputs()]

    def execute(self, requests):
        images = [triton.get_input_tensor_by_name(request, "image").as_numpy() for request in requests]
        outputs = self.session.run(self.names, {"image": np.concatenate(images)})
        cuts = np.cumsum([len(image) for image in images])[:-1]
        replies = zip(*(np.split(output, cuts) for output in outputs))
        return [triton.InferenceResponse(list(map(triton.Tensor, self.names, reply))) for reply in replies]
"""


class TritonServer:
    def __init__(self, folder, *arguments):
        from ardswatch.models.film.networks import SHIPPED
        from ardswatch.streams.kafka.broker import free_port

        if not (ENVIRONMENT / "installed").exists():
            pytest.skip("needs NVIDIA's Triton server: run .ci/install/imaging.sh")
        for config in SHIPPED.glob("*/config.pbtxt"):
            model = Path(shutil.copytree(config.parent, folder / "models" / config.parent.name))
            (model / "config.pbtxt").write_text(config.read_text().replace('"onnxruntime"', '"python"'))
            (model / "1/model.py").write_text(_MODEL_PY)
        self._port, self._folder, self._arguments = free_port(), folder, arguments
        self.address = f"127.0.0.1:{self._port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        base = (ENVIRONMENT / "bin/python").resolve().parents[1]
        environment = {
            "PATH": f"{ENVIRONMENT / 'bin'}:{os.environ['PATH']}",
            "ORT_DISABLE_TELEMETRY": "1",
            "LD_LIBRARY_PATH": f"{base / 'lib'}:{_PACKAGES / 'nvidia_pytriton.libs'}",
        }
        command = [
            *(_SERVER / "bin/tritonserver", f"--model-repository={self._folder / 'models'}"),
            *(f"--backend-directory={_SERVER / 'backends'}", "--allow-http=false", "--allow-metrics=false"),
            *("--grpc-address=127.0.0.1", f"--grpc-port={self._port}", "--exit-timeout-secs=1", *self._arguments),
        ]
        log = self._folder / "log"
        with log.open("wb") as output:
            self.process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
        deadline = time.monotonic() + 120
        while "Started GRPCInferenceService" not in log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.process.kill()
                raise AssertionError(log.read_text())
            time.sleep(0.05)

    def stop(self):
        """Not a kill, which would leave its shared memory behind."""
        self.process.terminate()
        self.process.wait(60)


@pytest.fixture(scope="session")
def triton(tmp_path_factory):
    with TritonServer(tmp_path_factory.mktemp("triton")) as server:
        yield server
