"""The one loader of films, for training and for serving."""

import io
from pathlib import Path
from typing import Final

import numpy as np
from PIL import Image, ImageOps

from ardswatch.models.film import dicom
from ardswatch.models.film.preparation import Floats, reduce_to_film, to_eight_bits
from ardswatch.models.film.refusal import MAX_FILE_BYTES, Refused, check_length, check_size, refusing_damage

_PICTURE_SIGNATURES: Final = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff")


def read_film(source: bytes | Path) -> Image.Image:
    """A DICOM, PNG or JPEG file as a small 8-bit image with bone bright. Raises `Refused`."""
    data = source if isinstance(source, bytes) else read_file(source)
    check_length(len(data))
    if data.startswith(_PICTURE_SIGNATURES):
        with refusing_damage("picture"):
            return film_of(_picture_levels(data))
    if dicom.is_dicom(data):
        with refusing_damage("DICOM file"):
            return film_of(dicom.shown_levels(dicom.parse(data)))
    raise Refused("unreadable", "not a DICOM, PNG or JPEG file" if data else "the file is empty")


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            check_length(path.stat().st_size)
            return file.read() if path.is_file() else file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Refused("unreadable", f"cannot open the file: {error.strerror}") from None


def film_of(levels: Floats) -> Image.Image:
    if levels.max() - levels.min() < 1e-3:
        raise Refused("not_chest", "the image is blank")
    return to_eight_bits(levels)


def _picture_levels(data: bytes) -> Floats:
    image: Image.Image = Image.open(io.BytesIO(data), formats=["PNG", "JPEG"])
    check_size(*image.size)
    ImageOps.exif_transpose(image, in_place=True)
    return reduce_to_film(np.asarray(image if image.mode in ("L", "I;16") else image.convert("L")))
