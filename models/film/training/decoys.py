"""Made-up images that are not frontal chest films, from which the lung network learns to say so.

No open set of such images is at hand, so these are parts of real films and drawn phantoms.
"""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter

from ardswatch.models.film.preparation import LUNGS_INPUT_PX, Box
from ardswatch.models.film.training.augmentation import as_image, look, random_view, smooth_field

_PX = LUNGS_INPUT_PX
_SIZE = (_PX, _PX)
_Y, _X = np.mgrid[-1 : 1 : _PX * 1j, -1 : 1 : _PX * 1j].astype(np.float32)


def decoy(rng: Generator, film: Image.Image) -> Image.Image:
    makers = (_body_part, _body_part, _side_view, _side_view, _limb, _slice, _shapes, _texture)
    image = makers[rng.integers(len(makers))](rng, film)
    if rng.random() < 0.3:
        image = image.rotate(90 * int(rng.integers(1, 4)))
    return image.point(lambda level: 255 - level) if rng.random() < 0.1 else image


def _part(rng: Generator, film: Image.Image, box: Box, degrees: float = 15) -> Image.Image:
    return look(film, random_view(rng, box, zoom=(0.9, 1.1), shift=0.03, degrees=degrees), _PX)


def _ellipse(x: float, y: float, half_width: float, half_height: float, angle: float = 0) -> np.ndarray:
    """The thickness of an ellipsoid seen from above: 1 at its centre and 0 outside."""
    across = (_X - x) * np.cos(angle) + (_Y - y) * np.sin(angle)
    along = (_Y - y) * np.cos(angle) - (_X - x) * np.sin(angle)
    return np.asarray(np.sqrt(np.maximum(1 - (across / half_width) ** 2 - (along / half_height) ** 2, 0)), np.float32)


def _body_part(rng: Generator, film: Image.Image) -> Image.Image:
    """An abdomen, a neck, a shoulder, a spine, or any small patch."""
    x, y = rng.uniform(0, 0.65, 2)
    boxes = (
        Box(0.05, 0.72, 0.95, 1),
        Box(0.2, 0, 0.8, 0.22),
        Box(0, 0, 0.4, 0.45),
        Box(0.38, 0.05, 0.62, 0.95),
        Box(x, y, x + 0.35, y + 0.35),
    )
    part = np.asarray(_part(rng, film, boxes[rng.integers(len(boxes))]), np.float32)
    if rng.random() < 0.4:
        part = part * np.minimum(2 * _ellipse(0, 0, rng.uniform(0.5, 1.1), rng.uniform(0.8, 3)), 1)
    return as_image(part)


def _side_view(rng: Generator, film: Image.Image) -> Image.Image:
    """One lung field with the spine at its edge, or both lungs laid over each other, as in a lateral film."""
    half = Box(rng.uniform(-0.1, 0.1), 0, rng.uniform(0.45, 0.56), 1)
    levels = np.asarray(_part(rng, film, half), np.float32)
    if rng.random() < 0.6:
        other = _part(rng, film.transpose(Image.Transpose.FLIP_LEFT_RIGHT), half)
        levels = levels * 0.6 + np.asarray(other, np.float32) * 0.4
    if rng.random() < 0.6:  # the heart and the shoulders
        levels += rng.uniform(20, 80) * _ellipse(rng.uniform(-0.4, 0.4), 0.3, 0.4, 0.35, rng.uniform(-1, 1))
        levels += rng.uniform(20, 90) * _ellipse(rng.uniform(-0.2, 0.2), -0.8, 0.5, 0.5)
    if rng.random() < 0.7:
        levels *= np.minimum(2.5 * _ellipse(rng.uniform(-0.1, 0.1), 0.3, rng.uniform(0.65, 1), rng.uniform(1.3, 3)), 1)
    return as_image(levels * 0.8)


def _limb(rng: Generator, film: Image.Image) -> Image.Image:
    """Long bones in soft tissue, on a dark ground."""
    levels = smooth_field(rng, 48, _SIZE) * 3 + 15
    angle = rng.normal(0, 0.3)
    for x in rng.uniform(-0.6, 0.6, rng.integers(1, 5)):
        width = rng.uniform(0.1, 0.6)
        levels += rng.uniform(30, 90) * _ellipse(x, 0, width, rng.uniform(0.8, 4), angle)
        for y in rng.uniform(-1, 1, 3):
            bone = _ellipse(x + rng.normal(0, 0.08), y, width * rng.uniform(0.2, 0.5), rng.uniform(0.2, 1.2), angle)
            levels += rng.uniform(20, 60) * bone ** rng.uniform(0.1, 1)
    return as_image(levels * 250 / levels.max())


def _slice(rng: Generator, film: Image.Image) -> Image.Image:
    """A CT or MR section: flat tissue with sharp edges, often around two dark lungs."""
    width, height = rng.uniform(0.7, 1.1), rng.uniform(0.5, 1.3)
    tissue = rng.uniform(100, 220) + smooth_field(rng, int(rng.integers(8, 30)), _SIZE) * rng.uniform(2, 25)
    levels = np.where(_ellipse(0, 0, width, height) > 0, tissue, 5)
    air = rng.uniform(0, 50) + np.maximum(smooth_field(rng, 50, _SIZE) - 1, 0) * rng.uniform(0, 90)
    for side in (-1, 1) if rng.random() < 0.75 else ():
        lung = _ellipse(side * width * 0.43, 0, width * rng.uniform(0.28, 0.4), height * rng.uniform(0.55, 0.8))
        levels = np.where(lung + 0.1 * smooth_field(rng, 8, _SIZE) * (lung > 0) > 0.2, air, levels)
    heart = _ellipse(rng.uniform(0, 0.2), rng.uniform(-0.4, 0.4) * height, 0.3 * width, 0.35 * height)
    levels = np.where(heart > 0, tissue, levels)
    return as_image(np.where(_ellipse(0, 0.55 * height, 0.11, 0.11) > 0, 250, levels))


def _shapes(rng: Generator, film: Image.Image) -> Image.Image:
    """Overlapping shapes of all sizes, which share the statistics of photographs, charts and documents."""
    image = as_image(128 + smooth_field(rng, 3, _SIZE) * rng.uniform(0, 80))
    pen = ImageDraw.Draw(image)
    for reach in sorted(rng.exponential(rng.uniform(5, 30), rng.integers(2, 80)) + 1, reverse=True):
        x, y = rng.uniform(0, _PX, 2)
        tall = reach * np.exp(rng.normal(0, 0.7))
        draw = pen.ellipse if rng.random() < 0.5 else pen.rectangle
        draw((x - reach, y - tall, x + reach, y + tall), int(rng.integers(256)))
    image = image.filter(ImageFilter.GaussianBlur(rng.exponential(1)))
    return Image.blend(image, _texture(rng, film), rng.uniform(0, 0.4))


def _texture(rng: Generator, film: Image.Image) -> Image.Image:
    """Clouds, noise and gratings."""
    slope = rng.uniform(-0.3, 1.5)
    levels = np.sum([smooth_field(rng, cells, _SIZE) / cells**slope for cells in (3, 6, 12, 32, 96)], axis=0)
    if rng.random() < 0.3:
        waves = rng.normal(0, rng.uniform(1, 25), 2)
        levels = np.sin(waves[0] * _X) + np.sin(waves[1] * _Y) + levels * rng.uniform(0, 0.3)
    return as_image(128 + 45 * levels / (levels.std() + 1e-6))
