"""Stored pixel values out of a DICOM data set.

Every image is decoded in full. JPEG 2000 could give a quarter of the size ten times sooner, but its own filter moves a
borderline film's score by up to 0.04, and a film must score the same however it was packed.
"""

import contextlib
import io
from collections.abc import Callable
from typing import Any, Final, TypeAlias

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import get_frame
from pydicom.pixels.utils import pixel_array

from ardswatch.models.film.refusal import Refused

Values: TypeAlias = NDArray[Any]

_END_OF_IMAGE: Final = b"\xff\xd9"


def stored_values(dataset: Dataset) -> Values:
    """Rows by columns, or by 3 for colour."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in TRANSFER_SYNTAXES:
        raise Refused("unreadable", "the pixels are not uncompressed, JPEG, JPEG-LS, JPEG 2000 or RLE")
    if syntax not in _DECODERS or (syntax == uid.RLELossless and dataset.SamplesPerPixel > 1):
        return pixel_array(dataset)
    values = _DECODERS[syntax](get_frame(dataset.PixelData, 0, number_of_frames=1), dataset)
    return _within_bits_stored(values, dataset)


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
    return np.asarray(_opened(frame, dataset, "JPEG").convert("L"))


def _deep_jpeg(frame: bytes, dataset: Dataset) -> Values:
    return _into_declared_size(imagecodecs.jpeg8_decode, frame, dataset)


def _jpeg_ls(frame: bytes, dataset: Dataset) -> Values:
    return _into_declared_size(imagecodecs.jpegls_decode, frame, dataset)


def _run_length(frame: bytes, dataset: Dataset) -> Values:
    depth = np.dtype(f"<u{dataset.BitsAllocated // 8}")
    decoded = imagecodecs.dicomrle_decode(frame, depth, out=dataset.Rows * dataset.Columns * depth.itemsize)
    return np.frombuffer(decoded, depth).reshape(dataset.Rows, dataset.Columns)


def _jpeg_2000(frame: bytes, dataset: Dataset) -> Values:
    _opened(frame, dataset, "JPEG2000")
    return np.asarray(imagecodecs.jpeg2k_decode(frame, numthreads=1))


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
