"""A film with its Grad-CAM heat map laid over it."""

from typing import Final

import numpy as np
from PIL import Image, ImageOps

from ardswatch.models.film.scorer import Finding

_FULL_HEAT: Final = 8.0  # in logits, and the same for every film, so that a clear film stays uncoloured
_MOST_OPAQUE: Final = 0.5


def overlay(finding: Finding) -> Image.Image:
    left, top, right, bottom = (round(edge) for edge in finding.crop.in_pixels(finding.film.size))
    enlarged = Image.fromarray(finding.heat).resize((right - left, bottom - top), Image.Resampling.BICUBIC)
    heat = Image.fromarray((255 * np.clip(np.asarray(enlarged) / _FULL_HEAT, 0, 1)).astype(np.uint8))
    picture = finding.film.convert("RGB")
    colours = ImageOps.colorize(heat, black="#ffd000", white="#e00000")
    picture.paste(colours, (left, top), heat.point(lambda level: min(2 * level, 255) * _MOST_OPAQUE))
    return picture
