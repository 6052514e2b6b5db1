"""A ConvNeXt (Liu 2022) that learns the opacities first, and that the DenseNet then imitates.

It learns more from a few thousand films than the DenseNet does, and is too large and slow to serve.
"""

from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from ardswatch.models.film.training.densenet import FEATURE_CHANNELS, Heads, Seen, centred, unloadable
from ardswatch.models.film.training.loop import half_precision

_FEATURES_WEIGHT = 4
_CELLS_WEIGHT = 0.3


class Teacher(nn.Module):
    def __init__(self, weights: str, findings: int) -> None:
        super().__init__()
        name = f"local-dir:{weights}" if Path(weights).exists() else f"hf-hub:{weights}"
        try:
            network: Any = timm.create_model(name, pretrained=True, in_chans=1, drop_path_rate=0.1)
            self.frozen = nn.Sequential(network.stem, network.stages[0]).requires_grad_(False)
            self.tuned, self.norm = network.stages[1:], network.head.norm
        except Exception as error:
            raise unloadable(f"{weights} gives no ConvNeXt, and --no-teacher does without", error) from None
        self.heads = Heads(network.num_features, findings)

    def forward(self, image: Tensor) -> Seen:
        with half_precision():
            features = self.tuned(self.frozen(centred(image)))
        return self.heads(self.norm(features.float()))  # type: ignore[no-any-return]


class Imitation(nn.Module):
    """What it costs to differ from the teacher, in each cell's logit and in its features (Romero 2015)."""

    def __init__(self, teacher: Teacher) -> None:
        super().__init__()
        self.translation = nn.Conv2d(FEATURE_CHANNELS, teacher.heads.opacity.in_channels, 1)
        self._look = torch.no_grad()(teacher.forward)  # not a submodule, so it is neither trained nor averaged

    def forward(self, image: Tensor, pupil: Seen) -> Tensor:
        taught = self._look(image)
        features = taught.features - taught.features.mean((0, 2, 3), keepdim=True)
        with half_precision():
            translated = self.translation(pupil.features)
        unexplained = functional.mse_loss(translated.float(), features) / features.var()
        return _FEATURES_WEIGHT * unexplained + _CELLS_WEIGHT * functional.mse_loss(pupil.cells, taught.cells)
