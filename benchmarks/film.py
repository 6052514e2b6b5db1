"""DICOM file to film probability, beside pydicom and the same networks in float32 PyTorch. Needs `train-film`.

Only the ONNX files are shipped, so the peer's networks take their weights from them. The peer shares our crop and
equalisation, and has its batch normalisations folded, channels last and no gradients, as PyTorch's guide advises.
"""

import csv
import io
import json
import time
from pathlib import Path

import numpy as np
import onnx
import pydicom
import timm
import torch
from onnx import numpy_helper
from PIL import Image
from pydicom.data import get_testdata_file
from pydicom.pixels import apply_modality_lut, apply_voi_lut
from sklearn.metrics import roc_auc_score
from torch import nn

from ardswatch.models.film.networks import FILM, LUNGS, SHIPPED
from ardswatch.models.film.preparation import densenet_input, lung_box, lungs_input, reduce_to_film, to_eight_bits
from ardswatch.models.film.scorer import FilmScorer
from ardswatch.models.film.training import densenet
from ardswatch.models.film.training.lungs import UNet

FILMS = Path(__file__).resolve().parents[2] / "shared/data/films"
_LABELLED = 200
_REPEATS = 10


def _convolutions(network):
    """The weight and bias of each convolution in a shipped graph, as floats, and a reader of its other constants."""
    graph = onnx.load(network.path(SHIPPED)).graph
    known = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "DequantizeLinear" and node.input[0] in known:
            known[node.output[0]] = (known[node.input[0]].T * known[node.input[1]]).T

    def constants(operator):
        nodes = (node for node in graph.node if node.op_type == operator and node.input[1] in known)
        return [[torch.tensor(known[name], dtype=torch.float32) for name in node.input[1:]] for node in nodes]

    return iter(constants("Conv")), constants


def _fill(layer, weight, bias):
    layer.weight, layer.bias = nn.Parameter(weight.reshape(layer.weight.shape)), nn.Parameter(bias.flatten())


def _unet():
    convolutions, constants = _convolutions(LUNGS)
    network = UNet()
    for layer in [*(layer for down in network.down for layer in down), network.pose[0], *network.up]:
        _fill(layer[0], *next(convolutions))
        layer[1] = nn.Identity()
    _fill(network.mask, *next(convolutions))
    ((weight, bias),) = constants("Gemm")
    _fill(network.pose[-1], weight.T, bias)
    return network.eval().to(memory_format=torch.channels_last)


def _densenet():
    convolutions, constants = _convolutions(FILM)
    layers = timm.create_model("densenet121", in_chans=1).features
    for name, layer in list(layers.named_modules()):
        parent, _, leaf = name.rpartition(".")
        if leaf in ("norm0", "norm2"):  # folded into the convolution before
            setattr(layers.get_submodule(parent), leaf, nn.ReLU(inplace=True))
        elif leaf.startswith("conv") or leaf in ("norm", "norm1"):
            _fill(layer, *next(convolutions))
    _, (gain,), *_, (slope,) = constants("Mul")
    (offset,), (bias,), (intercept,) = constants("Add")[1:]
    _fill(layers.norm5, gain, offset)
    head = nn.Conv2d(1024, 1, 1)
    _fill(head, 2 * next(convolutions)[0], bias)
    network = nn.Sequential(layers, head).eval().to(memory_format=torch.channels_last)

    def probability(image):
        cells, mirrored = network(densenet.centred(torch.cat([image, image.flip(3)]))).chunk(2)
        return float((slope * densenet.both(densenet.halves((cells + mirrored.flip(3)) / 2)) + intercept).sigmoid())

    return probability


def _peer():
    unet, probability = _unet(), _densenet()

    @torch.inference_mode()
    def score(data):
        dataset = pydicom.dcmread(io.BytesIO(data))
        levels = apply_voi_lut(apply_modality_lut(dataset.pixel_array, dataset), dataset)
        film = to_eight_bits(reduce_to_film(levels) * (-1 if dataset.PhotometricInterpretation == "MONOCHROME1" else 1))
        mask = unet(torch.from_numpy(lungs_input(film))[None])[0].sigmoid()[0, 0].numpy()
        return probability(torch.from_numpy(densenet_input(film, lung_box(mask)))[None])

    return score


def _as_dicom(path):
    dataset = pydicom.Dataset()
    dataset.set_pixel_data(np.asarray(Image.open(path)), "MONOCHROME2", 8)
    dataset.SOPClassUID = pydicom.uid.ComputedRadiographyImageStorage
    dataset.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def _timed(score, files):
    score(files[0])
    started_s = time.process_time()
    scores = np.array([score(data) for data in files])
    return scores, len(files) / (time.process_time() - started_s)


def measure() -> list[dict]:
    torch.set_num_threads(1)
    scorer, peer = FilmScorer(), _peer()
    full_size = {"15-bit, uncompressed": "RG1_UNCR.dcm", "lossless JPEG 2000": "RG1_J2KR.dcm"}
    works = {
        f"1841 × 1955, {name}": ([Path(get_testdata_file(file, download=False)).read_bytes()] * _REPEATS, None)
        for name, file in full_size.items()
    }
    if FILMS.is_dir():
        with (FILMS / "labels.csv").open() as file:
            rows = [row for row in csv.DictReader(file) if row["split"] == "test" and row["bilateral"]][:_LABELLED]
        works["288 × 288, 8-bit"] = [_as_dicom(FILMS / row["file"]) for row in rows], [row["bilateral"] for row in rows]
    results = []
    for name, (files, truth) in works.items():
        ours, our_rate = _timed(lambda data: scorer.score(data).bilateral, files)
        theirs, their_rate = _timed(peer, files)
        assert np.abs(ours - theirs).mean() < 0.01, f"{name}: the probabilities disagree"
        assert truth is None or abs(roc_auc_score(truth, ours) - roc_auc_score(truth, theirs)) <= 0.005
        results.append(
            {
                "work": f"DICOM file to film probability ({name})",
                "peer": "pydicom and the same networks in PyTorch",
                "unit": "films per CPU-second",
                "ours": our_rate,
                "theirs": their_rate,
                "ratio": our_rate / their_rate,
                "target": 2,
            }
        )
    return results


if __name__ == "__main__":
    for result in measure():
        print(json.dumps(result))
