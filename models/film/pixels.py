"""Stored pixel values out of a DICOM data set, decoding no more detail than a film needs."""

import contextlib
import io
import math
from collections.abc import Callable
from typing import Any, Final, TypeAlias

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import get_frame
from pydicom.pixels.utils import get_j2k_parameters, pixel_array

from ardswatch.models.film.preparation import FILM_PX, reduce_to_film
from ardswatch.models.film.refusal import Refused

Values: TypeAlias = NDArray[Any]

_DECODED_PX: Final = 1.5 * FILM_PX  # the codecs' own reductions alias, so a proper filter takes the last step
_END_OF_IMAGE: Final = b"\xff\xd9"


def stored_values(dataset: Dataset) -> Values:
    """Rows by columns, or by 3 for colour. A compressed image may come out smaller than it was."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in TRANSFER_SYNTAXES:
        raise Refused("unreadable", "the pixels are not uncompressed, JPEG, JPEG-LS, JPEG 2000 or RLE")
    if syntax not in _DECODERS or (syntax == uid.RLELossless and dataset.SamplesPerPixel > 1):
        return pixel_array(dataset)
    values = _DECODERS[syntax](get_frame(dataset.PixelData, 0, number_of_frames=1), dataset)
    return values if values.dtype.kind == "f" else _within_bits_stored(values, dataset)


def drafted(image: Image.Image) -> Image.Image:
    """Ask Pillow's JPEG decoder for a half, a quarter or an eighth of the size, where that is still enough."""
    scale = _DECODED_PX / max(image.size)
    image.draft("L", (math.ceil(image.width * scale), math.ceil(image.height * scale)))
    return image


def _within_bits_stored(values: Values, dataset: Dataset) -> Values:
    """Drop the unused high bits, and restore the sign, which JPEG and RLE do not carry."""
    values = values.view(f"{'i' if dataset.get('PixelRepresentation') else 'u'}{values.itemsize}")
    unused = 8 * values.itemsize - dataset.BitsStored
    return (values << unused) >> unused if unused > 0 else values


def _opened(frame: bytes, dataset: Dataset, image_format: str) -> Image.Image:
    image = Image.open(io.BytesIO(frame), formats=[image_format])
    if image.size != (dataset.Columns, dataset.Rows):
        raise Refused("unreadable", "the compressed image is not of the size that the header states")
    return image


def _into_declared_size(decode: Callable[..., Values], frame: bytes, dataset: Dataset) -> Values:
    """Decoding into a ready array stops a small file from claiming a vast image."""
    if _END_OF_IMAGE not in frame[-64:]:  # libjpeg would fill in the rest with grey
        raise Refused("unreadable", "the compressed image is cut short")
    shape = (dataset.Rows, dataset.Columns, 3) if dataset.SamplesPerPixel > 1 else (dataset.Rows, dataset.Columns)
    with contextlib.suppress(ValueError):  # the stream's depth need not be the header's
        return decode(frame, out=np.empty(shape, np.uint16))
    return decode(frame, out=np.empty(shape, np.uint8))


def _baseline_jpeg(frame: bytes, dataset: Dataset) -> Values:
    return np.asarray(drafted(_opened(frame, dataset, "JPEG")).convert("L"))


def _deep_jpeg(frame: bytes, dataset: Dataset) -> Values:
    return _into_declared_size(imagecodecs.jpeg8_decode, frame, dataset)


def _jpeg_ls(frame: bytes, dataset: Dataset) -> Values:
    return _into_declared_size(imagecodecs.jpegls_decode, frame, dataset)


def _run_length(frame: bytes, dataset: Dataset) -> Values:
    depth = np.dtype(f"<u{dataset.BitsAllocated // 8}")
    decoded = imagecodecs.dicomrle_decode(frame, depth, out=dataset.Rows * dataset.Columns * depth.itemsize)
    return np.frombuffer(decoded, depth).reshape(dataset.Rows, dataset.Columns)


def _jpeg_2000(frame: bytes, dataset: Dataset) -> Values:
    stream = get_j2k_parameters(frame)
    # Values that were packed with the wrong sign wrap around, so they cannot be averaged until that is undone.
    wrapped = bool(dataset.get("PixelRepresentation")) != stream["is_signed"]
    halvings = 0 if wrapped else max(0, int(math.log2(max(dataset.Rows, dataset.Columns) / _DECODED_PX)))
    try:
        image = _halved(_opened(frame, dataset, "JPEG2000"), halvings)
    except OSError:  # it may have fewer wavelet levels
        image = _halved(_opened(frame, dataset, "JPEG2000"), halvings := 0)
    values: Values = np.asarray(image.getchannel(1) if image.mode == "RGB" else image)
    values = values >> (8 * values.itemsize - int(stream["precision"]))  # Pillow fills the whole depth
    offset = 1 << (int(stream["precision"]) - 1) if stream["is_signed"] else 0  # and makes every value positive
    if wrapped:
        return values ^ offset
    # A wavelet's sample lies on the first pixel of those that it stands for, not in their middle.
    step = 2**halvings
    start = 0.5 - 0.5 / step
    reduced = reduce_to_film(values, (start, start, start + dataset.Columns / step, start + dataset.Rows / step))
    return reduced - offset


def _halved(image: Any, halvings: int) -> Image.Image:
    # OpenJPEG rounds the reduced size up, and Pillow, which rounds it to the nearest, fails where they differ.
    image._size = tuple(-(-side >> halvings) << halvings for side in image.size)
    image.reduce = halvings
    image.load()
    return image  # type: ignore[no-any-return]


_DECODERS: Final[dict[uid.UID, Callable[[bytes, Dataset], Values]]] = {
    uid.JPEGBaseline8Bit: _baseline_jpeg,
    uid.RLELossless: _run_length,
    **dict.fromkeys([uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1], _deep_jpeg),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, _jpeg_ls),
    **dict.fromkeys(
        [uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K], _jpeg_2000
    ),
}
TRANSFER_SYNTAXES: Final = (*uid.UncompressedTransferSyntaxes, *_DECODERS)
