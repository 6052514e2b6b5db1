"""The two networks as their callers see them, and the runtime that calls them in this process."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final, Protocol

from ardswatch import triton_repo
from ardswatch.models.film.preparation import DENSENET_INPUT_PX, LUNGS_INPUT_PX, MASK_PX, POSES, Floats
from ardswatch.processors.errors import InputError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or ONNX Runtime reports to its maker from inside the hospital

SHIPPED: Final = Path(triton_repo.__file__).parent
FORMAT: Final = 1
"""The version of the networks' inputs and outputs. Each ONNX file holds it, and retraining does not change it."""


@dataclass(frozen=True)
class Network:
    """Shapes leave out the batch. Every tensor is float32."""

    name: str
    image: tuple[int, ...]
    outputs: dict[str, tuple[int, ...]]

    def path(self, repository: Path) -> Path:
        return repository / self.name / "1" / "model.onnx"

    def triton_config(self) -> str:
        def tensor(name: str, shape: tuple[int, ...]) -> str:
            return f'{{ name: "{name}" data_type: TYPE_FP32 dims: {list(shape)} }}'

        outputs = ",\n".join(f"  {tensor(name, shape)}" for name, shape in self.outputs.items())
        return (
            f'name: "{self.name}"\nbackend: "onnxruntime"\nmax_batch_size: 16\n'
            f"input [\n  {tensor('image', self.image)}\n]\noutput [\n{outputs}\n]\n"
            "dynamic_batching { max_queue_delay_microseconds: 2000 }\n"
            "# With no instance_group, Triton puts one instance on each GPU, or on the CPU where there is none.\n"
        )


LUNGS: Final = Network(
    "lungs", (1, LUNGS_INPUT_PX, LUNGS_INPUT_PX), {"mask": (1, MASK_PX, MASK_PX), "pose": (len(POSES),)}
)
FILM: Final = Network(
    "film", (1, DENSENET_INPUT_PX, DENSENET_INPUT_PX), {"bilateral": (1,), "heatmap": (1, 7, 7), "strangeness": (1,)}
)


class RuntimeUnavailableError(InputError):
    """The fault is the server's, never the film's: all requests have one shape, so a later try can succeed."""


class Runtime(Protocol):
    def run(self, network: Network, image: Floats) -> dict[str, Floats]:
        """The network's outputs for one image. Safe to call from several threads."""


class InProcess:
    """ONNX Runtime on one thread a call, so that a film never takes more than one core from the agents."""

    def __init__(self, repository: Path | None = None, networks: tuple[Network, ...] = (LUNGS, FILM)) -> None:
        self._sessions = {network.name: _session(network, repository or SHIPPED) for network in networks}

    def run(self, network: Network, image: Floats) -> dict[str, Floats]:
        outputs = self._sessions[network.name].run(list(network.outputs), {"image": image[None]})
        return {name: output[0] for name, output in zip(network.outputs, outputs, strict=True)}


def _session(network: Network, repository: Path) -> Any:
    import onnxruntime

    path = network.path(repository)
    if not path.is_file():
        raise InputError(f"{repository} is not a film model repository: {path.relative_to(repository)} is missing")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    try:
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise InputError(f"{path} cannot be loaded: {error}") from None
    if (version := session.get_modelmeta().version) != FORMAT:
        raise InputError(f"{path} has format {version}, and this release of ardswatch reads format {FORMAT}")
    return session
