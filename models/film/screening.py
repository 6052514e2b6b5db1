"""Whether an image is a frontal chest film, judged from its pixels, and which way up it goes."""

from dataclasses import dataclass
from typing import Final

import numpy as np
from PIL import Image, ImageOps

from ardswatch.models.film.networks import LUNGS, Runtime
from ardswatch.models.film.preparation import POSES, Floats, lungs_input
from ardswatch.models.film.refusal import Refused

_UPRIGHT_AT_LEAST: Final = 0.5
_RIGHTED_AT_LEAST: Final = 0.98  # a second try is a second chance to be wrong, so it must be much surer
_LUNG_AREA_AT_LEAST: Final = 0.02
_STRANGENESS_AT_MOST: Final = 1.0

_NOT_FRONTAL: Final = "not a frontal chest radiograph"


@dataclass(frozen=True)
class Chest:
    film: Image.Image  # upright, with bone bright
    mask: Floats
    pose: str  # as it came


def find_chest(film: Image.Image, runtime: Runtime) -> Chest:
    """Portable plates are often read sideways, and exported pictures can be negatives: both are put right."""
    found = runtime.run(LUNGS, lungs_input(film))
    pose = 0
    if found["pose"][0] < _UPRIGHT_AT_LEAST:
        pose = 1 + int(found["pose"][1:].argmax())
        if POSES[pose] != "other":
            film = ImageOps.invert(film) if POSES[pose] == "negative" else film.rotate(-90 * pose, expand=True)
            found = runtime.run(LUNGS, lungs_input(film))
        if found["pose"][0] < _RIGHTED_AT_LEAST:
            raise Refused("not_chest", f"{_NOT_FRONTAL}: the image does not show a human chest from the front")
    mask = found["mask"][0]
    if np.mean(mask > 0.5) < _LUNG_AREA_AT_LEAST:
        raise Refused("not_chest", f"{_NOT_FRONTAL}: no lungs were found")
    return Chest(film, mask, POSES[pose])


def check_strangeness(strangeness: float) -> None:
    """The lung network knows only the decoys that it was shown. This check knows only chests."""
    if not strangeness <= _STRANGENESS_AT_MOST:
        raise Refused("not_chest", f"{_NOT_FRONTAL}: the image is unlike any film that the model was trained on")
