"""Whole training runs: from labelled films to a model repository and a report."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Final

import numpy as np
import torch
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

from ardswatch.models.film.metrics import dice, film_figures
from ardswatch.models.film.networks import FILM, LUNGS, SHIPPED, InProcess, Network
from ardswatch.models.film.preparation import WHOLE_FILM, Floats, densenet_input, lung_box, lungs_input, mask_on_film
from ardswatch.models.film.refusal import Refused
from ardswatch.models.film.screening import find_chest
from ardswatch.models.film.training import densenet, export
from ardswatch.models.film.training.examples import Example, divided
from ardswatch.models.film.training.finetuning import fit_densenet, sample
from ardswatch.models.film.training.loop import batch_of, half_precision
from ardswatch.models.film.training.lungs import fit_lungs
from ardswatch.models.film.training.recipe import Recipe
from ardswatch.processors.errors import InputError

_FAMILIAR_FILMS: Final = 1500
_CALIBRATION_FILMS: Final = 96


def train_lungs(examples: Sequence[Example], out: Path, *, steps: int, seed: int) -> dict[str, Any]:
    fitting, validation, test = divided(examples, one_in=5)
    if not any(example.mask for example in fitting):
        raise InputError("no film of the training split has a mask")
    _complete(out, FILM)
    export.lungs_graph(fit_lungs(fitting, steps=steps, seed=seed)).save(LUNGS, out)
    runtime = InProcess(out, (LUNGS,))

    def dice_by_source(some: Sequence[Example]) -> dict[str, Any]:
        scores: dict[str, list[float]] = {}
        for example in some:
            if example.mask:
                found = mask_on_film(runtime.run(LUNGS, lungs_input(example.film))["mask"][0], example.film.size)
                scores.setdefault(example.source or "all", []).append(dice(found, np.asarray(example.mask) > 127))
        return {name: {"films": len(each), "dice": round(float(np.mean(each)), 4)} for name, each in scores.items()}

    return {"validation": dice_by_source(validation), "test": dice_by_source(test)}


def train_film(examples: Sequence[Example], out: Path, recipe: Recipe) -> dict[str, Any]:
    """Crops come from the lung network in `out`, or else the shipped one."""
    _complete(out, LUNGS)
    chests = _cropped(examples, out)
    fitting, validation, test = divided(chests, one_in=10)
    _check_labels(fitting, validation, recipe)
    network = fit_densenet(fitting, recipe)
    return {"left_out": len(examples) - len(chests)} | finish_film(network, fitting, validation, test, out, recipe)


def finish_film(
    network: densenet.FilmNet,
    fitting: Sequence[Example],
    validation: Sequence[Example],
    test: Sequence[Example],
    out: Path,
    recipe: Recipe,
) -> dict[str, Any]:
    """Calibrate, quantise and export, then judge the exported file beside the network that it came from."""
    labelled = {"validation": _labelled(validation), "test": _labelled(test)}
    logits = {name: _logits(network, some, recipe) for name, some in labelled.items()}
    platt = _platt(logits["validation"], labelled["validation"])
    rng = np.random.default_rng(recipe.seed)
    varied = [  # of every source, and half of them as another scanner might have made them
        sample(rng, fitting[index], recipe._replace(augment=rng.random() < 0.5))[0]
        for index in rng.permutation(len(fitting))[:_FAMILIAR_FILMS]
    ]
    familiar = export.Familiar.fitted(_mid_level_features(network, varied))
    export.film_graph(network.cpu(), varied[:_CALIBRATION_FILMS], platt, familiar).save(FILM, out)
    runtime = InProcess(out, (FILM,))
    report: dict[str, Any] = {"platt": platt._asdict()}
    for name, some in labelled.items():
        exported = [
            runtime.run(FILM, densenet_input(e.film, e.crop))["bilateral"][0] for e in tqdm(some, name, disable=None)
        ]
        report[name] = film_figures(some, exported)
        report[f"{name}_in_pytorch"] = film_figures(some, expit(platt.slope * logits[name] + platt.intercept))
    return report


def compare_steps(examples: Sequence[Example], recipe: Recipe) -> Iterator[dict[str, Any]]:
    """What each step adds on the validation films, to a plain fine-tune of the last block."""
    fitting, validation, _ = divided(_cropped([example for example in examples if not example.test], SHIPPED), one_in=5)
    _check_labels(fitting, validation, recipe)
    validation = _labelled(validation)
    plain = recipe._replace(blocks=1, augment=False, teacher=None, pretraining_steps=0)
    trials = {
        "plain": plain,
        "no equalisation": plain._replace(equalise=False),
        "no lung crop": plain._replace(crop=False),
        "no boxes": plain._replace(boxes=False),
        "augmentation": plain._replace(augment=True),
        "augmentation, two blocks": plain._replace(augment=True, blocks=2),
    }
    if recipe.teacher:
        trials["augmentation, two blocks, teacher"] = plain._replace(augment=True, blocks=2, teacher=recipe.teacher)
    if any(example.findings for example in fitting):
        trials["pre-training"] = plain._replace(pretraining_steps=recipe.pretraining_steps or recipe.steps)
    for name, trial in trials.items():
        seen = [[e if trial.crop else replace(e, crop=WHOLE_FILM) for e in some] for some in (fitting, validation)]
        logits = _logits(fit_densenet(seen[0], trial), seen[1], trial)
        yield {"trial": name} | film_figures(validation, expit(logits))


def _complete(out: Path, other: Network) -> None:
    """A repository needs both networks. Doing this first also shows at once if `out` cannot be written."""
    if not other.path(out).exists():
        shutil.copytree(SHIPPED / other.name, out / other.name, dirs_exist_ok=True)


def _cropped(examples: Sequence[Example], repository: Path) -> list[Example]:
    """Leaves out what serving would refuse, and films on their side, whose boxes and sides would be wrong."""
    runtime = InProcess(repository, (LUNGS,))
    chests = []
    for example in tqdm(examples, "finding lungs", disable=None):
        try:
            chest = find_chest(example.film, runtime)
        except Refused:
            continue
        if not chest.pose.startswith("turned"):
            chests.append(replace(example, film=chest.film, crop=lung_box(chest.mask)))
    return chests


def _labelled(examples: Sequence[Example]) -> list[Example]:
    return [example for example in examples if example.bilateral is not None]


def _check_labels(fitting: Sequence[Example], validation: Sequence[Example], recipe: Recipe) -> None:
    for some, purpose in ((fitting, "fitting"), (validation, "validation")):
        if len({example.bilateral for example in _labelled(some)}) < 2:
            raise InputError(f"too few films: the patients set aside for {purpose} need both bilateral = 1 and 0")
    if recipe.pretraining_steps and not any(example.findings for example in fitting):
        raise InputError("pre-training needs the column findings")


def _batches(images: Sequence[Floats]) -> Iterator[torch.Tensor]:
    return (batch_of(images[start : start + 8]) for start in range(0, len(images), 8))


@torch.no_grad()
def _logits(network: densenet.FilmNet, examples: Sequence[Example], recipe: Recipe) -> np.ndarray:
    images = [densenet_input(example.film, example.crop, equalise=recipe.equalise) for example in examples]
    return np.array([logit for batch in _batches(images) for logit in network(batch).tolist()])


@torch.no_grad()
def _mid_level_features(network: densenet.FilmNet, images: Sequence[Floats]) -> np.ndarray:
    with half_precision():
        layers = network.up_to("denseblock3")
        return (
            torch.cat([layers(densenet.centred(batch)).float().mean((2, 3)) for batch in _batches(images)])
            .cpu()
            .numpy()
        )


def _platt(logits: np.ndarray, examples: Sequence[Example]) -> export.Platt:
    """Platt (1999), with his softened targets, which keep the slope finite on few films."""
    truth = np.array([bool(example.bilateral) for example in examples])
    targets = np.where(truth, (truth.sum() + 1) / (truth.sum() + 2), 1 / ((~truth).sum() + 2))
    fit = LogisticRegression(C=1e4).fit(
        np.tile(logits, 2)[:, None], np.repeat([1, 0], len(logits)), np.concatenate([targets, 1 - targets])
    )
    return export.Platt(round(float(fit.coef_[0, 0]), 4), round(float(fit.intercept_[0]), 4))
