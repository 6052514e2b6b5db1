"""Random changes that turn a film into one that another scanner, or another day, might have given."""

import io
import math

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter

from ardswatch.models.film.preparation import Box, Floats

View = tuple[float, float, float, float, float, float]
"""An affine map from the unit square of a network's input to fractions of the film."""


def random_view(rng: Generator, box: Box, *, zoom: tuple[float, float], shift: float, degrees: float) -> View:
    """`box`, resized, stretched, moved, tilted and, half of the time, mirrored."""
    scale, stretch = rng.uniform(*zoom), math.exp(rng.uniform(-shift, shift))
    width = (box.right - box.left) * scale * stretch * rng.choice([-1, 1])
    height = (box.bottom - box.top) * scale / stretch
    x = (box.left + box.right) / 2 + rng.uniform(-shift, shift) * width
    y = (box.top + box.bottom) / 2 + rng.uniform(-shift, shift) * height
    angle = math.radians(rng.triangular(-degrees, 0, degrees))
    a, b = width * math.cos(angle), -height * math.sin(angle)
    d, e = width * math.sin(angle), height * math.cos(angle)
    return a, b, x - (a + b) / 2, d, e, y - (d + e) / 2


def look(image: Image.Image, view: View, side_px: int, fill: int = 0) -> Image.Image:
    a, b, c, d, e, f = view
    w, h = image.size
    affine = (a * w / side_px, b * w / side_px, c * w, d * h / side_px, e * h / side_px, f * h)
    return image.transform(
        (side_px, side_px), Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR, fillcolor=fill
    )


def smooth_field(rng: Generator, cells: int, size: tuple[int, int]) -> Floats:
    coarse = Image.fromarray(rng.standard_normal((cells, cells), np.float32))
    return np.asarray(coarse.resize(size, Image.Resampling.BICUBIC))


def as_image(levels: Floats) -> Image.Image:
    return Image.fromarray(np.clip(levels, 0, 255).astype(np.uint8))


def other_scanner(rng: Generator, film: Image.Image) -> Image.Image:
    """Another sharpness, local contrast, grey curve, exposure gradient, noise and compression."""
    if rng.random() < 0.5:
        scale = rng.uniform(0.65, 1)
        film = film.resize((round(film.width * scale), round(film.height * scale)), Image.Resampling.LANCZOS)
    levels: np.ndarray = np.asarray(film, np.float32)
    if rng.random() < 0.5:  # vendors flatten the large structures and lift the small ones
        blurred = np.asarray(film.filter(ImageFilter.GaussianBlur(math.exp(rng.uniform(0, 3.2)))), np.float32)
        gain = rng.uniform(0, 1.2)
        levels = (levels + gain * (levels - blurred) + 64 * gain) / (1 + gain / 2)
    levels = 255 * (np.clip(levels, 0, 255) / 255) ** np.float32(math.exp(rng.uniform(-0.4, 0.4)))
    levels = levels * 0.92 + 10 + smooth_field(rng, 2, film.size) * rng.uniform(0, 6)
    if rng.random() < 0.3:
        levels += rng.standard_normal(levels.shape, np.float32) * rng.uniform(0, 3)
    film = as_image(levels)
    if rng.random() < 0.2:
        film.save(packed := io.BytesIO(), "JPEG", quality=int(rng.integers(55, 95)))
        film = Image.open(packed)
    return film


def with_haze(rng: Generator, film: Image.Image) -> Image.Image:
    """Whiten patches of the dark parts, as consolidation does: few films with a mask are of very ill lungs."""
    levels = np.asarray(film, np.float32)
    tissue = np.quantile(levels[::4, ::4], rng.uniform(0.6, 0.85))
    cover = np.clip(smooth_field(rng, int(rng.integers(3, 8)), film.size) * 0.5 + rng.uniform(0, 0.6), 0, 0.9)
    mottle = smooth_field(rng, 40, film.size) * rng.uniform(0, 8)
    return as_image(levels + cover * (np.maximum(tissue - levels, 0) + mottle))


def with_clutter(rng: Generator, film: Image.Image) -> Image.Image:
    """Leads, tubes, labels and burnt-in text."""
    film = film.copy()
    pen = ImageDraw.Draw(film)
    for _ in range(rng.integers(1, 5)):
        x, y = rng.random(2) * film.size
        reach = rng.uniform(0.1, 0.6, 2) * film.size
        start = rng.uniform(0, 360)
        pen.arc(
            (x - reach[0], y - reach[1], x + reach[0], y + reach[1]), start, start + 90, int(rng.integers(170, 256))
        )
    x, y = rng.choice([0.02, 0.8], 2) * film.size
    pen.rectangle((x, y, x + rng.uniform(4, 40), y + rng.uniform(4, 20)), int(rng.choice([0, 255])))
    pen.text((x, y), "AP 12:30", int(rng.choice([0, 255])))
    return film
