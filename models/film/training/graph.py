"""A few helpers for writing an ONNX graph node by node."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from ardswatch.models.film.networks import FORMAT, Network

_OPSET, _IR_VERSION = 17, 8  # old enough for any Triton container still in use


class Graph:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def constant(self, value: Any, dtype: Any = np.float32) -> str:
        name = f"c{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def add(self, operator: str, *inputs: Any, output: str = "", outputs: int = 1, **attributes: Any) -> str:
        """An input that is not the name of a tensor becomes a float constant. Further outputs are NAME:1 and so on."""
        names = [name if isinstance(name, str) else self.constant(name) for name in inputs]
        output = output or f"t{len(self._nodes)}"
        results = [output, *(f"{output}:{index}" for index in range(1, outputs))]
        self._nodes.append(helper.make_node(operator, names, results, **attributes))
        return output

    def conv(self, source: str, weight: Any, bias: Any, like: nn.Conv2d) -> str:
        return self.add("Conv", source, weight, bias, strides=list(like.stride), pads=list(like.padding) * 2)

    def save(self, network: Network, repository: Path) -> Path:
        """Write the model and its configuration where Triton and the in-process runtime look for them."""

        def batched(name: str, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape])

        outputs = [batched(name, shape) for name, shape in network.outputs.items()]
        graph = helper.make_graph(
            self._nodes, network.name, [batched("image", network.image)], outputs, self._constants
        )
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION, model_version=FORMAT
        )
        onnx.checker.check_model(model, full_check=True)
        path = network.path(repository)
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(model, path)
        (repository / network.name / "config.pbtxt").write_text(network.triton_config(), encoding="ascii")
        return path


def array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().double().numpy()


def as_affine(norm: nn.BatchNorm2d) -> tuple[np.ndarray, np.ndarray]:
    """A trained batch normalisation's gain and offset for each channel."""
    assert norm.running_mean is not None and norm.running_var is not None
    gain = array(norm.weight) / np.sqrt(array(norm.running_var) + norm.eps)
    return gain, array(norm.bias) - gain * array(norm.running_mean)


def folded(conv: nn.Conv2d, norm: nn.BatchNorm2d) -> tuple[np.ndarray, np.ndarray]:
    """The weight and bias of one convolution that does the work of both layers."""
    gain, offset = as_affine(norm)
    return array(conv.weight) * gain[:, None, None, None], offset
