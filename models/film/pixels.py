"""Stored pixel values out of a DICOM data set."""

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
from pydicom.pixels.utils import get_j2k_parameters, pixel_array

from ardswatch.models.film.preparation import HALVED_FROM_PX
from ardswatch.models.film.refusal import Refused

Values: TypeAlias = NDArray[Any]

_END_OF_IMAGE: Final = b"\xff\xd9"


def stored_values(dataset: Dataset) -> Values:
    """Rows by columns, or by 3 for colour. A large JPEG 2000 image may come halved, as `reduce_to_film` would do."""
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
    image: Any = _opened(frame, dataset, "JPEG2000")
    # The codec's rounding would show in 8 bits, and values packed with the wrong sign cannot be averaged.
    is_deep_grey = image.mode == "I;16" and dataset.PhotometricInterpretation.startswith("MONOCHROME")
    if max(image.size) >= HALVED_FROM_PX and is_deep_grey and not dataset.get("PixelRepresentation"):
        stream = get_j2k_parameters(frame)
        if stream.get("precision") == dataset.BitsStored and not stream["is_signed"]:
            with contextlib.suppress(OSError):  # it may have no wavelet levels
                image.reduce = 1  # four times as fast
                image.load()
                return np.asarray(np.right_shift(image, 16 - dataset.BitsStored))  # Pillow fills the whole depth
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
