"""Labelled films, and how they are divided."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image

from ardswatch.models.film.preparation import WHOLE_FILM, Box


@dataclass(frozen=True)
class Example:
    """None means not known. `sides` says whether the image's left and right halves, in that order, hold an opacity."""

    film: Image.Image
    patient: str
    test: bool = False
    source: str = ""
    view: str = ""
    mask: Image.Image | None = None
    bilateral: bool | None = None
    sides: tuple[bool, bool] | None = None
    boxes: tuple[Box, ...] | None = None
    findings: tuple[str, ...] = ()
    crop: Box = WHOLE_FILM


def divided(examples: Sequence[Example], one_in: int) -> tuple[list[Example], list[Example], list[Example]]:
    """Fitting, validation and test films. A hash of the patient decides, so adding films moves nobody."""
    fitting: list[Example] = []
    validation: list[Example] = []
    for example in examples:
        if not example.test:
            (fitting if zlib.crc32(example.patient.encode()) % one_in else validation).append(example)
    return fitting, validation, [example for example in examples if example.test]
