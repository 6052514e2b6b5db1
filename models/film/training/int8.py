"""DenseNet's layers in 8-bit integers, as standard ONNX.

Off-the-shelf quantisation ruins a DenseNet: each concatenation joins channels of very different ranges under one
scale. Here every channel is stretched over 0..255 by itself, and the stretch is folded into the weights on either side.
All tensors then have scale 1, so concatenation copies bytes, saturation at 0 is the ReLU, and a batch normalisation is
a depthwise convolution. ONNX Runtime fuses each DequantizeLinear-Conv-QuantizeLinear into an integer kernel on a CPU,
and runs the same nodes in floating point on a GPU.
"""

from dataclasses import dataclass, replace
from typing import Any, Final

import numpy as np
import torch
from torch import Tensor, nn

from ardswatch.models.film.training.graph import Graph, array, as_affine, folded

_WEIGHT_LEVELS: Final = 63  # processors without VNNI add pairs of products in 16 bits, which 127 would overflow
_HEADROOM: Final = 0.05


@dataclass(frozen=True)
class Bytes:
    """A uint8 tensor that stands for `low + step * byte`, with its true values on the calibration films."""

    name: str
    low: np.ndarray
    step: np.ndarray
    values: Tensor


class Int8DenseNet:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._unit = graph.constant(1), graph.constant(0, np.uint8)

    def stem(self, features: Any, source: str, images: Tensor) -> Bytes:
        """In floating point: with one input channel, integers gain nothing."""
        values = features[:3](images)
        low, step = _range(values, rectified=True)
        weight, bias = folded(features.conv0, features.norm0)
        convolved = self._graph.conv(source, weight / step[:, None, None, None], bias / step, features.conv0)
        pooled = self._graph.add("MaxPool", convolved, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        return Bytes(self._quantised(pooled), low, step, values)

    def block(self, block: Any, source: Bytes) -> Bytes:
        for layer in block.values():
            narrowed = self._conv(self._norm(source, layer.norm1), layer.conv1, layer.norm2)
            grown = self._conv(narrowed, layer.conv2)
            source = Bytes(
                self._graph.add("Concat", source.name, grown.name, axis=1),
                np.concatenate([source.low, grown.low]),
                np.concatenate([source.step, grown.step]),
                torch.cat([source.values, grown.values], 1),
            )
        return source

    def transition(self, transition: Any, source: Bytes) -> Bytes:
        """Pooling before the 1 × 1 convolution, not after it, gives the same result for a quarter of the work."""
        source = self._norm(source, transition.norm)
        pooled = self._graph.add("AveragePool", self._floats(source), kernel_shape=[2, 2], strides=[2, 2])
        source = replace(source, name=self._quantised(pooled), values=transition.pool(source.values))
        return self._conv(source, transition.conv)

    def restored(self, source: Bytes, norm: nn.BatchNorm2d | None = None) -> str:
        """The true values as floats, after `norm` if there is one."""
        gain, offset = as_affine(norm) if norm else (1, 0)
        scaled = self._graph.add("Mul", self._floats(source), (gain * source.step)[:, None, None])
        return self._graph.add("Add", scaled, (gain * source.low + offset)[:, None, None])

    def _norm(self, source: Bytes, norm: nn.BatchNorm2d) -> Bytes:
        gain, offset = as_affine(norm)
        values = nn.BatchNorm2d.forward(norm, source.values)
        low, step = _range(values, rectified=True)
        weight, bias = gain * source.step / step, (gain * source.low + offset) / step
        operands = self._operands(weight[:, None, None, None], bias, source, depthwise=True)
        return Bytes(self._quantised(self._graph.add("Conv", *operands, group=len(step))), low, step, values.relu_())

    def _conv(self, source: Bytes, conv: nn.Conv2d, norm: nn.BatchNorm2d | None = None) -> Bytes:
        """`source` is rectified, so its zero is the byte 0, which is what padding adds."""
        weight, bias = folded(conv, norm) if norm else (array(conv.weight), 0)
        values = nn.BatchNorm2d.forward(norm, conv(source.values)) if norm else conv(source.values)
        low, step = _range(values, rectified=norm is not None)
        weight = weight * source.step[None, :, None, None] / step[:, None, None, None]
        convolved = self._graph.conv(*self._operands(weight, (bias - low) / step, source), conv)
        return Bytes(self._quantised(convolved), low, step, values.relu_() if norm else values)

    def _operands(
        self, weight: np.ndarray, bias: np.ndarray, source: Bytes, *, depthwise: bool = False
    ) -> tuple[str, str, str]:
        scale = np.maximum(np.abs(weight).max((1, 2, 3)) / _WEIGHT_LEVELS, (np.abs(bias) + 1) * 2.0**-24)
        whole = np.rint(weight / scale[:, None, None, None])
        if not depthwise:  # rounding the weights shifts each output's mean; the bias takes that back
            mean_bytes = array(source.values.mean((0, 2, 3))) / source.step
            bias = bias + (weight - whole * scale[:, None, None, None]).sum((2, 3)) @ mean_bytes
        graph, scales = self._graph, self._graph.constant(scale)
        zeros = graph.constant(np.zeros(len(scale)), np.int8)
        return (
            self._floats(source),
            graph.add("DequantizeLinear", graph.constant(whole, np.int8), scales, zeros, axis=0),
            graph.add("DequantizeLinear", graph.constant(np.rint(bias / scale), np.int32), scales, axis=0),
        )

    def _floats(self, source: Bytes) -> str:
        return self._graph.add("DequantizeLinear", source.name, *self._unit)

    def _quantised(self, name: str) -> str:
        return self._graph.add("QuantizeLinear", name, *self._unit)


def _range(values: Tensor, *, rectified: bool) -> tuple[np.ndarray, np.ndarray]:
    low, high = array(values.amin((0, 2, 3))), array(values.amax((0, 2, 3)))
    span = np.maximum(high - low, 1e-9)
    if rectified:  # a channel that hardly fired on the calibration films still needs room to fire
        return np.zeros_like(low), np.maximum(high + _HEADROOM * span, 0.2 * span) / 255
    return low - _HEADROOM * span, span * (1 + 2 * _HEADROOM) / 255
