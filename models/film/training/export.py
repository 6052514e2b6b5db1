"""The trained networks as ONNX graphs."""

from collections.abc import Sequence
from typing import Any, Final, NamedTuple

import numpy as np
import torch
from sklearn.covariance import ledoit_wolf

from ardswatch.models.film.preparation import Floats
from ardswatch.models.film.training import densenet
from ardswatch.models.film.training.graph import Graph, array, folded
from ardswatch.models.film.training.int8 import Int8DenseNet
from ardswatch.models.film.training.lungs import UNet

_STRANGENESS_MARGIN: Final = 1.35


class Platt(NamedTuple):
    slope: float = 1.0
    intercept: float = 0.0


class Familiar(NamedTuple):
    """The Mahalanobis distance of mid-level features from those of chest films (Lee 2018), where 1 is too far."""

    mean: np.ndarray
    whitening: np.ndarray

    @classmethod
    def fitted(cls, features: np.ndarray) -> "Familiar":
        mean, deviation = features.mean(0), features.std(0) + 1e-3
        covariance, _ = ledoit_wolf((features - mean) / deviation)
        # Few films fit their own covariance too well, and new ones would then seem strange.
        covariance += np.eye(len(mean)) * (len(mean) / len(features)) ** 2
        whitening = np.linalg.cholesky(np.linalg.inv(covariance)) / deviation[:, None]
        farthest = np.quantile(np.linalg.norm((features - mean) @ whitening, axis=1), 0.995)
        return cls(mean, whitening / (farthest * _STRANGENESS_MARGIN))


def lungs_graph(network: UNet) -> Graph:
    graph = Graph()

    def layer(source: str, modules: Any) -> str:
        conv, norm, _ = modules
        return graph.add("Relu", graph.conv(source, *folded(conv, norm), conv))

    levels, features = [], graph.add("Sub", graph.add("Mul", "image", 4), 2)
    for down in network.down:
        for modules in down.children():
            features = layer(features, modules)
        levels.append(features)
    pooled = graph.add("Flatten", graph.add("GlobalAveragePool", layer(features, network.pose[0])))
    linear: Any = network.pose[-1]
    graph.add("Softmax", graph.add("Gemm", pooled, array(linear.weight).T, array(linear.bias)), output="pose")
    features = levels.pop()
    for up in network.up:
        doubled = graph.add(
            "Resize", features, "", [1, 1, 2, 2], coordinate_transformation_mode="asymmetric", nearest_mode="floor"
        )
        features = layer(graph.add("Concat", doubled, levels.pop(), axis=1), up)
    assert network.mask.bias is not None
    logits = graph.conv(features, array(network.mask.weight), array(network.mask.bias), network.mask)
    graph.add("Sigmoid", logits, output="mask")
    return graph


@torch.no_grad()
def film_graph(network: densenet.FilmNet, calibration: Sequence[Floats], platt: Platt, familiar: Familiar) -> Graph:
    """`calibration` holds inputs of every kind that may come: they set the range of each 8-bit channel."""
    graph, layers = Graph(), network.features
    int8 = Int8DenseNet(graph)
    images = densenet.centred(torch.from_numpy(np.stack(calibration)))
    centred = graph.add("Div", graph.add("Sub", "image", densenet.INPUT_MEAN), densenet.INPUT_DEVIATION)
    mirrored = graph.add("Concat", centred, _mirrored(graph, centred), axis=0)
    features = int8.stem(layers, mirrored, images.contiguous(memory_format=torch.channels_last))
    features = int8.transition(layers.transition1, int8.block(layers.denseblock1, features))
    features = int8.transition(layers.transition2, int8.block(layers.denseblock2, features))
    pooled = graph.add("Flatten", graph.add("GlobalAveragePool", int8.restored(features)))
    whitened = graph.add("MatMul", graph.add("Sub", pooled, familiar.mean), familiar.whitening)
    distances = graph.add("Split", graph.add("ReduceL2", whitened, axes=[1]), axis=0, outputs=2)
    graph.add("Div", graph.add("Add", distances, f"{distances}:1"), 2, output="strangeness")
    features = int8.transition(layers.transition3, int8.block(layers.denseblock3, features))
    last = graph.add("Relu", int8.restored(int8.block(layers.denseblock4, features), layers.norm5))  # type: ignore[arg-type]
    assert network.heads.opacity.bias is not None
    maps = graph.add(
        "Split",
        graph.conv(last, array(network.heads.opacity.weight) / 2, [0], network.heads.opacity),
        axis=0,
        outputs=2,
    )
    evidence = graph.add("Add", maps, _mirrored(graph, f"{maps}:1"))
    # The logit is a weighted mean of this map's cells, so its gradient, averaged over each channel of `last`, is a
    # multiple of that channel's weight: the rectified map is Grad-CAM (Selvaraju 2017), with no backward pass.
    graph.add("Relu", evidence, output="heatmap")
    logit = _both_halves(graph, graph.add("Add", evidence, array(network.heads.opacity.bias)))
    graph.add("Sigmoid", graph.add("Add", graph.add("Mul", logit, platt.slope), platt.intercept), output="bilateral")
    return graph


def _mirrored(graph: Graph, images: str) -> str:
    start, end, axis, step = (graph.constant([value], np.int64) for value in (-1, -(2**31), 3, -1))
    return graph.add("Slice", images, start, end, axis, step)


def _both_halves(graph: Graph, cells: str) -> str:
    """`densenet.both(densenet.halves(cells))`."""
    gathered = graph.add("Gather", graph.add("Flatten", cells), graph.constant(densenet.HALVES, np.int64), axis=1)
    worst = graph.add("TopK", gathered, graph.constant([densenet.WORST_CELLS], np.int64), outputs=2)
    halves = graph.add("ReduceMean", worst, axes=[2], keepdims=0)
    clearer = graph.add("Mul", graph.add("ReduceMin", halves, axes=[1]), densenet.CLEARER_HALF_WEIGHT)
    return graph.add(
        "Add", clearer, graph.add("Mul", graph.add("ReduceMax", halves, axes=[1]), 1 - densenet.CLEARER_HALF_WEIGHT)
    )
