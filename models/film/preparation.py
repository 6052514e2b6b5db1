"""From a film to the networks' inputs. Training and serving both go through these functions."""

from typing import Any, Final, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

Floats: TypeAlias = NDArray[np.float32]

FILM_PX: Final = 288
"""The longer side of a film once read. Every film is reduced to it, so that sharpness tells the networks nothing."""
HALVED_FROM_PX: Final = 4 * FILM_PX
"""A larger image is first halved with JPEG 2000's filter, so that such a file need only be decoded to half its size."""
LUNGS_INPUT_PX: Final = 128
MASK_PX: Final = 64
DENSENET_INPUT_PX: Final = 224

POSES: Final = ("upright", "turned 90", "turned 180", "turned 270", "negative", "other")
"""What the lung network takes an image for: a frontal chest film (turned anticlockwise, or with dark bones) or not."""

_CROP_MARGIN: Final = 0.06
_STRAY_SHARE: Final = 0.004
_LOW_PASS: Final = np.array([-1, 2, 6, 2, -1], np.float32) / 8  # of the 5/3 wavelet (ITU-T T.800, annex F)


class Box(NamedTuple):
    """A rectangle, in fractions of the film's width and height."""

    left: float
    top: float
    right: float
    bottom: float

    def in_pixels(self, size: tuple[int, int]) -> tuple[float, float, float, float]:
        return self.left * size[0], self.top * size[1], self.right * size[0], self.bottom * size[1]


WHOLE_FILM: Final = Box(0.0, 0.0, 1.0, 1.0)


def to_input(image: Image.Image, *, equalise: bool = True) -> Floats:
    """Grey levels as one channel in 0..1. Equalised, each is its rank, whatever curve the scanner applied.

    >>> to_input(Image.frombytes("L", (4, 1), bytes([0, 10, 10, 250]))).tolist()
    [[[0.125, 0.5, 0.5, 0.875]]]
    """
    counts = np.array(image.histogram(), np.float32)
    levels = (counts.cumsum() - counts / 2) / counts.sum() if equalise else np.linspace(0, 1, 256)
    return levels.astype(np.float32).take(np.asarray(image))[None]


def lungs_input(film: Image.Image) -> Floats:
    return to_input(film.resize((LUNGS_INPUT_PX, LUNGS_INPUT_PX), Image.Resampling.BILINEAR))


def densenet_input(film: Image.Image, crop: Box, *, equalise: bool = True) -> Floats:
    size = (DENSENET_INPUT_PX, DENSENET_INPUT_PX)
    return to_input(film.resize(size, Image.Resampling.BILINEAR, crop.in_pixels(film.size)), equalise=equalise)


def lung_box(mask: Floats) -> Box:
    """The rectangle around the lungs, with a margin.

    Its edges are quantiles of the mask's mass, so they ignore specks and move smoothly when the film changes a little.
    """
    mass = np.clip(2 * mask - 0.5, 1e-6, 1)
    edges = []
    for profile in (mass.sum(0), mass.sum(1)):
        cumulative = np.concatenate([[0], profile.cumsum(dtype=np.float64)]) / profile.sum()
        low, high = np.interp([_STRAY_SHARE, 1 - _STRAY_SHARE], cumulative, np.linspace(0, 1, len(cumulative)))
        margin = _CROP_MARGIN * (high - low)
        edges.append((max(0.0, float(low - margin)), min(1.0, float(high + margin))))
    (left, right), (top, bottom) = edges
    return Box(left, top, right, bottom)


def mask_on_film(mask: Floats, size: tuple[int, int]) -> NDArray[np.bool_]:
    return np.asarray(Image.fromarray(mask).resize(size, Image.Resampling.BICUBIC)) > 0.5


def reduce_to_film(levels: NDArray[Any]) -> Floats:
    """Grey levels of any depth and size, at `FILM_PX` or less."""
    while max(levels.shape) >= HALVED_FROM_PX:
        levels = _halved_rows(_halved_rows(levels).T).T
    image = Image.fromarray(levels.astype(np.float32, order="C"))
    scale = min(1, FILM_PX / max(image.size))
    return np.asarray(image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.LANCZOS))


def _halved_rows(levels: NDArray[Any]) -> Floats:
    padded = np.pad(levels, ((2, 2), (0, 0)), "reflect").astype(np.float32, order="C", copy=False)
    return np.asarray(_LOW_PASS @ sliding_window_view(padded, len(_LOW_PASS), 0)[::2].transpose(0, 2, 1))


def to_eight_bits(levels: Floats) -> Image.Image:
    """Spread the levels over 0..255, leaving out the extremes, which are lead markers and burnt-in text."""
    low, high = np.quantile(levels[::2, ::2], [0.005, 0.995])
    spread = (levels - low) * (255 / max(high - low, 1e-6))
    return Image.fromarray(np.clip(spread + 0.5, 0, 255).astype(np.uint8))
