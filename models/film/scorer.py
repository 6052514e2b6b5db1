"""From a film's file to the probability of opacities in both lungs."""

from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from ardswatch.models.film.networks import FILM, InProcess, Runtime
from ardswatch.models.film.preparation import Box, Floats, densenet_input, lung_box
from ardswatch.models.film.reading import read_film
from ardswatch.models.film.screening import check_strangeness, find_chest


@dataclass(frozen=True)
class Finding:
    bilateral: float
    film: Image.Image
    crop: Box
    heat: Floats  # Grad-CAM over `crop`, in logits


class FilmScorer:
    """Runs the shipped networks in this process, unless it is given another runtime."""

    def __init__(self, runtime: Runtime | None = None) -> None:
        self._runtime = runtime or InProcess()

    def score(self, source: bytes | Path | Image.Image) -> Finding:
        """Score a DICOM, PNG or JPEG file, or a film that `read_film` gave. Raises `Refused`, with the cause."""
        chest = find_chest(source if isinstance(source, Image.Image) else read_film(source), self._runtime)
        crop = lung_box(chest.mask)
        outputs = self._runtime.run(FILM, densenet_input(chest.film, crop))
        check_strangeness(float(outputs["strangeness"][0]))
        return Finding(float(outputs["bilateral"][0]), chest.film, crop, outputs["heatmap"][0])
