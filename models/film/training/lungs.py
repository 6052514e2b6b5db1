"""A small U-Net (Ronneberger 2015) that outlines the lungs, and says whether it is looking at a chest at all."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image, ImageOps
from torch import Tensor, nn
from torch.nn import functional

from ardswatch.models.film.preparation import LUNGS_INPUT_PX, MASK_PX, POSES, WHOLE_FILM, Floats, lungs_input, to_input
from ardswatch.models.film.training import augmentation
from ardswatch.models.film.training.decoys import decoy
from ardswatch.models.film.training.examples import Example
from ardswatch.models.film.training.loop import DEVICE, batch_of, half_precision, optimise

_WIDTHS = (16, 32, 48, 64, 96)
_OUTLINED, _UNOUTLINED = 14, 18  # films of each kind in a batch
_POSE_SHARES = (0.36, 0.04, 0.04, 0.04, 0.07, 0.45)


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True))


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(nn.Sequential(_layer(a, b, 2), _layer(b, b)) for a, b in pairwise((1, *_WIDTHS)))
        self.up = nn.ModuleList(_layer(a + b, b) for a, b in pairwise(reversed(_WIDTHS)))
        self.mask = nn.Conv2d(_WIDTHS[0], 1, 3, padding=1)
        self.pose = nn.Sequential(
            _layer(_WIDTHS[-1], 96), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(96, len(POSES))
        )

    def forward(self, image: Tensor, outlined: int | None = None) -> tuple[Tensor, Tensor]:
        """Logits of the masks (of the first `outlined` images) and of the poses."""
        levels = []
        features = image * 4 - 2
        for down in self.down:
            features = down(features)
            levels.append(features[:outlined])
        pose = self.pose(features)
        features = levels.pop()
        for up in self.up:
            features = up(torch.cat([functional.interpolate(features, scale_factor=2), levels.pop()], 1))
        return self.mask(features), pose


def fit_lungs(examples: Sequence[Example], *, steps: int, seed: int) -> UNet:
    """Films with a mask teach the outline. All films teach what a chest looks like."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    outlined = [example for example in examples if example.mask]
    outlined_shares, shares = _evening_out_sources(outlined), _evening_out_sources(examples)
    network: UNet = UNet().to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def next_loss() -> Tensor:
        images, masks = zip(
            *(_outlined(rng, outlined[i]) for i in rng.choice(len(outlined), _OUTLINED, p=outlined_shares)), strict=True
        )
        poses = rng.choice(len(POSES), _UNOUTLINED, p=_POSE_SHARES)
        others = rng.choice(len(examples), _UNOUTLINED, p=shares)
        posed = [_posed(rng, examples[i].film, POSES[pose]) for i, pose in zip(others, poses, strict=True)]
        with half_precision():
            mask_logits, pose_logits = network(batch_of([*images, *posed]), _OUTLINED)
        truth, found = batch_of(masks), mask_logits.float().sigmoid()
        dice: Tensor = 2 * (found * truth).sum((1, 2, 3)) / (found + truth).sum((1, 2, 3))
        pose_loss = functional.cross_entropy(pose_logits.float(), batch_of([0] * _OUTLINED + list(poses)))
        mask_loss = functional.binary_cross_entropy_with_logits(mask_logits.float(), truth) + 1 - dice.mean()
        return mask_loss + 0.3 * pose_loss

    optimise(network, next_loss, steps=steps, rate=4e-3, title="lungs")
    return network.cpu()


def _evening_out_sources(examples: Sequence[Example]) -> np.ndarray:
    """A source is drawn by the square root of its size, so that a few adults count among many children."""
    _, source, sizes = np.unique([example.source for example in examples], return_inverse=True, return_counts=True)
    weights = sizes[source] ** -0.5
    return np.asarray(weights / weights.sum())


def _varied(rng: Generator, film: Image.Image) -> tuple[Image.Image, augmentation.View]:
    film = film.resize((160, 160), Image.Resampling.BILINEAR)
    if rng.random() < 0.4:
        film = augmentation.with_haze(rng, film)
    if rng.random() < 0.3:
        film = augmentation.with_clutter(rng, film)
    zoom = (1.1, 1.6) if rng.random() < 0.25 else (0.85, 1.15)
    view = augmentation.random_view(rng, WHOLE_FILM, zoom=zoom, shift=0.1, degrees=25)
    fill = int(rng.choice([0, 0, 0, 255, int(rng.integers(256))]))
    return augmentation.look(augmentation.other_scanner(rng, film), view, LUNGS_INPUT_PX, fill), view


def _outlined(rng: Generator, example: Example) -> tuple[Floats, Floats]:
    assert example.mask
    image, view = _varied(rng, example.film)
    mask = augmentation.look(example.mask, view, 2 * MASK_PX).reduce(2)
    return lungs_input(image), to_input(mask, equalise=False)


def _posed(rng: Generator, film: Image.Image, pose: str) -> Floats:
    if pose == "other":
        image = decoy(rng, film)
        if rng.random() < 0.5:  # so that clutter and borders are no sign of a chest
            view = augmentation.random_view(rng, WHOLE_FILM, zoom=(0.9, 1.4), shift=0.05, degrees=15)
            image = augmentation.other_scanner(rng, augmentation.with_clutter(rng, image))
            image = augmentation.look(image, view, LUNGS_INPUT_PX, int(rng.choice([0, 0, 255])))
        return lungs_input(image)
    image, _ = _varied(rng, film)
    return lungs_input(ImageOps.invert(image) if pose == "negative" else image.rotate(90 * POSES.index(pose)))
