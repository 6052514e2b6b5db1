"""DenseNet-121 (Huang 2017) that maps opacity cell by cell."""

from pathlib import Path
from typing import Any, Final, NamedTuple

import numpy as np
import timm
import torch
from torch import Tensor, nn

from ardswatch.models.film.preparation import DENSENET_INPUT_PX
from ardswatch.models.film.training.loop import half_precision
from ardswatch.processors.errors import InputError

GRID: Final = DENSENET_INPUT_PX // 32
INPUT_MEAN: Final = 0.5
INPUT_DEVIATION: Final = 0.25
_CELLS = np.arange(GRID * GRID).reshape(GRID, GRID)
HALVES: Final = np.stack([_CELLS[:, : GRID // 2].ravel(), _CELLS[:, -(GRID // 2) :].ravel()])
"""The cells of the image's left and right halves. The middle column is the mediastinum, and counts for neither."""
WORST_CELLS: Final = 4
CLEARER_HALF_WEIGHT: Final = 0.75
FEATURE_CHANNELS: Final = 1024


class Seen(NamedTuple):
    features: Tensor
    cells: Tensor  # the logit of an opacity in each
    findings: Tensor  # the logits of the other findings


class Heads(nn.Module):
    def __init__(self, channels: int, findings: int) -> None:
        super().__init__()
        self.opacity = nn.Conv2d(channels, 1, 1)
        nn.init.zeros_(self.opacity.weight)
        nn.init.constant_(self.opacity.bias, -3.0)  # type: ignore[arg-type]
        self.findings = nn.Linear(channels, findings)

    def forward(self, features: Tensor) -> Seen:
        return Seen(features, self.opacity(features), self.findings(features.mean((2, 3))))


class FilmNet(nn.Module):
    def __init__(self, weights: str | None, blocks: int = 4, findings: int = 1) -> None:
        super().__init__()
        self.features = _backbone(weights)
        self.heads = Heads(FEATURE_CHANNELS, findings)
        self.frozen = 0 if blocks == 4 else len(self.up_to(f"denseblock{5 - blocks}"))
        self.features[: self.frozen].requires_grad_(False)

    def up_to(self, layer: str) -> nn.Sequential:
        return self.features[: [name for name, _ in self.features.named_children()].index(layer)]

    def train(self, mode: bool = True) -> "FilmNet":
        super().train(mode)
        self.features[: self.frozen].eval()
        return self

    def trunk(self, image: Tensor) -> Tensor:
        """The activations of the layers that are not fine-tuned."""
        with half_precision():
            return self.features[: self.frozen](centred(image))  # type: ignore[no-any-return]

    def see(self, trunk: Tensor) -> Seen:
        with half_precision():
            features = self.features[self.frozen :](trunk)
        return self.heads(features.float())  # type: ignore[no-any-return]

    def forward(self, image: Tensor) -> Tensor:
        """The logit of opacities on both sides. The film is also seen in a mirror, which steadies the answer."""
        cells, mirrored = (self.see(self.trunk(view)).cells for view in (image, image.flip(3)))
        return both(halves((cells + mirrored.flip(3)) / 2))


def centred(image: Tensor) -> Tensor:
    return (image - INPUT_MEAN) / INPUT_DEVIATION


def halves(cells: Tensor) -> Tensor:
    """Each half of the chest is judged by its worst cells, so that a small dense opacity counts."""
    return cells.flatten(1)[:, torch.as_tensor(HALVES)].topk(WORST_CELLS).values.mean(2)


def both(half_logits: Tensor) -> Tensor:
    """The clearer half mostly decides."""
    return CLEARER_HALF_WEIGHT * half_logits.amin(1) + (1 - CLEARER_HALF_WEIGHT) * half_logits.amax(1)


def _backbone(weights: str | None) -> nn.Sequential:
    """Layers from the Hugging Face hub, or from a file's state dict of torchvision's or timm's DenseNet-121."""
    from_hub = weights is not None and not Path(weights).exists()
    try:
        name = f"hf-hub:{weights}" if from_hub else "densenet121"
        features: Any = timm.create_model(name, pretrained=from_hub, in_chans=1, num_classes=0).features
        if weights is not None and not from_hub:
            features.load_state_dict(_grey_features(timm.models.load_state_dict(weights, weights_only=True)))
    except Exception as error:
        raise unloadable(f"{weights} is neither a DenseNet-121 state dict nor a model on the hub", error) from None
    return features  # type: ignore[no-any-return]


def unloadable(problem: str, error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0][:200]
    return InputError(f"{problem}: {cause}")


def _grey_features(state: dict[str, Tensor]) -> dict[str, Tensor]:
    layers = {
        name.partition("features.")[2].replace("norm.1.", "norm1.").replace("norm.2.", "norm2."): value
        for name, value in state.items()
        if "features." in name
    }
    layers = {name.replace("conv.1.", "conv1.").replace("conv.2.", "conv2."): value for name, value in layers.items()}
    return layers | {"conv0.weight": layers["conv0.weight"].sum(1, keepdim=True)}
