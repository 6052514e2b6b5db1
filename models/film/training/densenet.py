"""DenseNet-121 (Huang 2017) that maps opacity cell by cell, and its fine-tuning."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Final

import numpy as np
import timm
import torch
from numpy.random import Generator
from PIL import Image, ImageDraw
from torch import Tensor, nn
from torch.nn import functional

from ardswatch.models.film.preparation import DENSENET_INPUT_PX, Floats, densenet_input, to_input
from ardswatch.models.film.training import augmentation
from ardswatch.models.film.training.examples import Example
from ardswatch.models.film.training.loop import DEVICE, batch_of, half_precision, optimise
from ardswatch.models.film.training.recipe import Recipe
from ardswatch.processors.errors import InputError

GRID: Final = DENSENET_INPUT_PX // 32
INPUT_MEAN: Final = 0.5
INPUT_DEVIATION: Final = 0.25
_CELLS = np.arange(GRID * GRID).reshape(GRID, GRID)
HALVES: Final = np.stack([_CELLS[:, : GRID // 2].ravel(), _CELLS[:, -(GRID // 2) :].ravel()])
"""The cells of the image's left and right halves. The middle column is the mediastinum, and counts for neither."""
WORST_CELLS: Final = 4
CLEARER_HALF_WEIGHT: Final = 0.75

_BATCH = 16
_STEADINESS = 1.5


class FilmNet(nn.Module):
    def __init__(self, weights: str | None, blocks: int = 4, findings: int = 1) -> None:
        super().__init__()
        self.features = _backbone(weights)
        self.dropout = nn.Dropout2d(0.2)
        self.opacity = nn.Conv2d(1024, 1, 1)
        nn.init.constant_(self.opacity.bias, -2.0)  # type: ignore[arg-type]
        self.findings = nn.Linear(1024, findings)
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

    def heads(self, trunk: Tensor) -> tuple[Tensor, Tensor]:
        """Logits of an opacity in each cell, and of the other findings."""
        with half_precision():
            features = self.features[self.frozen :](trunk)
        features = self.dropout(features.float())
        return self.opacity(features), self.findings(features.mean((2, 3)))

    def forward(self, image: Tensor) -> Tensor:
        """The logit of opacities on both sides. The film is also seen in a mirror, which steadies the answer."""
        cells, mirrored = (self.heads(self.trunk(view))[0] for view in (image, image.flip(3)))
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
        cause = str(error).strip().splitlines()[0][:200]
        raise InputError(f"{weights} is neither a DenseNet-121 state dict nor a model on the hub: {cause}") from None
    return features  # type: ignore[no-any-return]


def _grey_features(state: dict[str, Tensor]) -> dict[str, Tensor]:
    layers = {
        name.partition("features.")[2].replace("norm.1.", "norm1.").replace("norm.2.", "norm2."): value
        for name, value in state.items()
        if "features." in name
    }
    layers = {name.replace("conv.1.", "conv1.").replace("conv.2.", "conv2."): value for name, value in layers.items()}
    return layers | {"conv0.weight": layers["conv0.weight"].sum(1, keepdim=True)}


def fit_densenet(examples: Sequence[Example], recipe: Recipe) -> FilmNet:
    """Pre-train on the other findings if the recipe says so, fine-tune on the opacities, and steady the result."""
    rng = np.random.default_rng(recipe.seed)
    torch.manual_seed(recipe.seed)
    findings = _findings(examples)
    network = FilmNet(recipe.weights, recipe.blocks, max(len(findings), 1))
    network.to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @cache
    def remembered(index: int) -> Tensor:
        return network.trunk(batch_of([sample(rng, examples[index], recipe)[0]]))[0]

    def loss_on(chosen: np.ndarray, *, pretraining: bool) -> Tensor:
        batch = [examples[i] for i in chosen]
        images, sides, cells = zip(*(sample(rng, examples[i], recipe) for i in chosen), strict=True)
        unchanging = recipe.blocks == 1 and not recipe.augment  # then 50 kB a film saves most of the work
        trunk = batch_of(map(remembered, chosen)) if unchanging else network.trunk(batch_of(images))
        outputs = network.heads(trunk)
        return _loss(outputs, batch, batch_of(sides), batch_of(cells), findings, pretraining=pretraining)

    if recipe.pretraining_steps:
        pool = np.flatnonzero([bool(example.findings) for example in examples])
        optimise(
            network,
            lambda: loss_on(rng.choice(pool, _BATCH), pretraining=True),
            steps=recipe.pretraining_steps,
            rate=recipe.rate,
            title="other findings",
        )
    shares = _shares(examples)
    optimise(
        network,
        lambda: loss_on(rng.choice(len(examples), _BATCH, p=shares), pretraining=False),
        steps=recipe.steps,
        rate=recipe.rate,
        title="opacities",
    )
    if recipe.augment and recipe.steady:
        steady(network, examples, recipe)
    return network


def steady(network: FilmNet, examples: Sequence[Example], recipe: Recipe) -> None:
    """Show each film twice, as from two scanners, and charge for any difference between the maps (Zheng 2016).

    Without this stage, noise that the eye cannot see moves a score by several hundredths.
    """
    rng, shares, findings = np.random.default_rng(recipe.seed + 1), _shares(examples), _findings(examples)
    network.dropout.p = 0

    def next_loss() -> Tensor:
        batch = [examples[i] for i in rng.choice(len(examples), _BATCH // 2, p=shares)]
        views = [_random_view(rng, example) for example in batch]
        nudged = [tuple(np.add(view, rng.normal(0, 0.002, 6))) for view in views]
        samples = (sample(rng, e, recipe, view) for e, view in zip(batch * 2, views + nudged, strict=True))
        images, sides, cells = zip(*samples, strict=True)
        outputs = network.heads(network.trunk(batch_of(images)))
        first, second = outputs[0].chunk(2)
        usual = _loss(outputs, batch * 2, batch_of(sides), batch_of(cells), findings, pretraining=False)
        return usual + _STEADINESS * functional.mse_loss(first, second)

    optimise(network, next_loss, steps=recipe.steps // 6 + 1, rate=recipe.rate / 4, title="steadying")


def _findings(examples: Sequence[Example]) -> list[str]:
    return sorted({finding for example in examples for finding in example.findings})


def _random_view(rng: Generator, example: Example) -> augmentation.View:
    return augmentation.random_view(rng, example.crop, zoom=(0.92, 1.12), shift=0.05, degrees=12)


def _shares(examples: Sequence[Example]) -> np.ndarray:
    """How often each film is drawn. Rare kinds come more often, so that the view gives less of the label away."""
    kinds = [f"{example.view} {example.bilateral} {any(example.sides or ())}" for example in examples]
    _, kind, sizes = np.unique(kinds, return_inverse=True, return_counts=True)
    weights = sizes[kind] ** -0.5 * [example.bilateral is not None for example in examples]
    return np.asarray(weights / weights.sum())


def sample(
    rng: Generator, example: Example, recipe: Recipe, view: augmentation.View | None = None
) -> tuple[Floats, Floats, Floats]:
    """One view of a film, with the truth for its halves and for its cells (NaN where that is not known)."""
    crop = example.crop
    if recipe.augment:
        view = view or _random_view(rng, example)
        film = augmentation.with_clutter(rng, example.film) if rng.random() < 0.15 else example.film
        seen = augmentation.look(augmentation.other_scanner(rng, film), view, DENSENET_INPUT_PX)
        image = to_input(seen, equalise=recipe.equalise)
    else:
        view = (crop.right - crop.left, 0, crop.left, 0, crop.bottom - crop.top, crop.top)
        image = densenet_input(example.film, crop, equalise=recipe.equalise)
    sides = np.array(example.sides or (np.nan, np.nan), np.float32)
    cells = np.full((1, GRID, GRID), np.nan, np.float32)
    if recipe.boxes and example.boxes is not None:
        canvas = Image.new("L", (112, 112))
        for box in example.boxes:
            ImageDraw.Draw(canvas).rectangle(box.in_pixels(canvas.size), 255)
        cells[0] = np.asarray(augmentation.look(canvas, view, 8 * GRID).reduce(8)) / 255
    return image, sides[::-1].copy() if view[0] < 0 else sides, cells


def _loss(
    outputs: tuple[Tensor, Tensor],
    batch: Sequence[Example],
    sides: Tensor,
    cells: Tensor,
    findings: Sequence[str],
    *,
    pretraining: bool,
) -> Tensor:
    cell_logits, finding_logits = outputs
    found = [[name in e.findings if e.findings else np.nan for name in findings or [""]] for e in batch]
    findings_loss = _where_known(finding_logits, batch_of(np.array(found, np.float32)))
    if pretraining:
        return findings_loss
    bilateral = batch_of(np.array([example.bilateral for example in batch], np.float32))
    half_logits = halves(cell_logits)
    return (
        0.25 * _where_known(both(half_logits), bilateral)
        + 0.5 * _where_known(half_logits, sides)
        + 4 * _where_known(cell_logits, cells)
        + 0.5 * findings_loss
    )


def _where_known(logits: Tensor, truth: Tensor) -> Tensor:
    known = ~truth.isnan()
    losses = functional.binary_cross_entropy_with_logits(logits, truth.nan_to_num(), reduction="none")
    return (losses * known).sum() / known.sum().clamp(min=1)
