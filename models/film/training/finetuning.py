"""Fine-tune the teacher and the DenseNet on labelled films."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image, ImageDraw
from torch import Tensor, nn
from torch.nn import functional

from ardswatch.models.film.preparation import DENSENET_INPUT_PX, Floats, densenet_input, to_input
from ardswatch.models.film.training import augmentation
from ardswatch.models.film.training.densenet import GRID, FilmNet, Seen, both, halves
from ardswatch.models.film.training.examples import Example
from ardswatch.models.film.training.loop import DEVICE, batch_of, optimise
from ardswatch.models.film.training.recipe import Recipe
from ardswatch.models.film.training.teacher import Imitation, Teacher

_BATCH, _TEACHER_BATCH = 16, 8
_TEACHER_RATE = 1.2e-4
_UNLABELLED_SHARE = 0.1


def fit_teacher(examples: Sequence[Example], recipe: Recipe) -> Teacher | None:
    if not recipe.teacher:
        return None
    torch.manual_seed(recipe.seed)
    rng, shares, findings = np.random.default_rng(recipe.seed + 1), _shares(examples), _findings(examples)
    teacher = Teacher(recipe.teacher, max(len(findings), 1))
    teacher.to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def next_loss() -> Tensor:
        batch = [examples[i] for i in rng.choice(len(examples), _TEACHER_BATCH, p=shares)]
        images, sides, cells = _samples(rng, batch, recipe._replace(augment=True))
        return _loss(teacher(images), batch, sides, cells, findings)

    optimise(teacher, next_loss, steps=recipe.steps * 3 // 4 + 1, rate=_TEACHER_RATE, title="teacher")
    return teacher


def fit_densenet(examples: Sequence[Example], recipe: Recipe) -> FilmNet:
    """Pre-train on the other findings if the recipe says so, and fine-tune on the opacities and the teacher."""
    torch.manual_seed(recipe.seed)
    rng, findings = np.random.default_rng(recipe.seed), _findings(examples)
    network = FilmNet(recipe.weights, recipe.blocks, max(len(findings), 1))  # first, so that wrong weights show at once
    teacher = fit_teacher(examples, recipe)
    imitation = Imitation(teacher) if teacher else None
    learners = nn.ModuleList([network, *filter(None, [imitation])])
    learners.to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @cache
    def remembered(index: int) -> Tensor:
        return network.trunk(batch_of([sample(rng, examples[index], recipe)[0]]))[0]

    def loss_on(shares: np.ndarray, *, pretraining: bool) -> Tensor:
        chosen = rng.choice(len(examples), _BATCH, p=shares)
        batch = [examples[i] for i in chosen]
        images, sides, cells = _samples(rng, batch, recipe)
        unchanging = recipe.blocks == 1 and not recipe.augment  # then 50 kB a film saves most of the work
        seen = network.see(batch_of(map(remembered, chosen)) if unchanging else network.trunk(images))
        if pretraining:
            return _findings_loss(seen, batch, findings)
        return _loss(seen, batch, sides, cells, findings) + (imitation(images, seen) if imitation else 0)

    if recipe.pretraining_steps:
        has_findings = np.array([bool(example.findings) for example in examples])
        on_findings = partial(loss_on, has_findings / has_findings.sum(), pretraining=True)
        optimise(network, on_findings, steps=recipe.pretraining_steps, rate=recipe.rate, title="other findings")
    on_opacities = partial(loss_on, _shares(examples, _UNLABELLED_SHARE if teacher else 0), pretraining=False)
    optimise(learners, on_opacities, steps=recipe.steps, rate=recipe.rate, title="opacities")
    return network


def _findings(examples: Sequence[Example]) -> list[str]:
    return sorted({finding for example in examples for finding in example.findings})


def _shares(examples: Sequence[Example], unlabelled_share: float = 0) -> np.ndarray:
    """How often each film is drawn. Rare kinds come more often, so that the view gives less of the label away.

    Films with no label serve only to imitate the teacher on, and each source of them gets as many draws.
    """

    def among_its_kind(kinds: list[str]) -> np.ndarray:
        _, kind, sizes = np.unique(kinds, return_inverse=True, return_counts=True)
        return np.asarray(1 / sizes[kind])

    labelled = np.array([example.bilateral is not None for example in examples])
    shares = labelled * among_its_kind([f"{e.view} {e.bilateral} {any(e.sides or ())}" for e in examples]) ** 0.5
    others = ~labelled * among_its_kind([f"{e.source} {e.bilateral is None}" for e in examples])
    shares = (1 - unlabelled_share) * shares / shares.sum() + unlabelled_share * others / (others.sum() or 1)
    return np.asarray(shares / shares.sum())


def _samples(rng: Generator, batch: Sequence[Example], recipe: Recipe) -> tuple[Tensor, ...]:
    return tuple(map(batch_of, zip(*(sample(rng, example, recipe) for example in batch), strict=True)))


def sample(rng: Generator, example: Example, recipe: Recipe) -> tuple[Floats, Floats, Floats]:
    """One view of a film, with the truth for its halves and for its cells (NaN where that is not known)."""
    crop = example.crop
    if recipe.augment:
        view = augmentation.random_view(rng, crop, zoom=(0.92, 1.12), shift=0.05, degrees=12)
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


def _loss(seen: Seen, batch: Sequence[Example], sides: Tensor, cells: Tensor, findings: Sequence[str]) -> Tensor:
    bilateral = batch_of(np.array([example.bilateral for example in batch], np.float32))
    half_logits = halves(seen.cells)
    return (
        0.25 * _where_known(both(half_logits), bilateral)
        + 0.5 * _where_known(half_logits, sides)
        + 4 * _where_known(seen.cells, cells)
        + 0.5 * _findings_loss(seen, batch, findings)
    )


def _findings_loss(seen: Seen, batch: Sequence[Example], findings: Sequence[str]) -> Tensor:
    found = [[name in e.findings if e.findings else np.nan for name in findings or [""]] for e in batch]
    return _where_known(seen.findings, batch_of(np.array(found, np.float32)))


def _where_known(logits: Tensor, truth: Tensor) -> Tensor:
    known = ~truth.isnan()
    losses = functional.binary_cross_entropy_with_logits(logits, truth.nan_to_num(), reduction="none")
    return (losses * known).sum() / known.sum().clamp(min=1)
