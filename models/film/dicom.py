"""DICOM files as a viewer would show them."""

import io
import logging
import warnings
import zlib
from typing import Final

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.filereader import read_dataset
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut, apply_voi_lut
from pydicom.tag import Tag

from ardswatch.models.film.pixels import stored_values
from ardswatch.models.film.preparation import Floats, reduce_to_film
from ardswatch.models.film.refusal import MAX_FILE_BYTES, Refused, check_length, check_size
from ardswatch.models.film.tags import check_tags

# These libraries quote header values, names among them, in their logs and warnings.
for _library in ("pydicom", "pynetdicom", "PIL", "imagecodecs"):
    logging.getLogger(_library).handlers = [logging.NullHandler()]
    logging.getLogger(_library).propagate = False
    warnings.filterwarnings("ignore", module=rf"{_library}(\.|$)")
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
pydicom.config.settings.writing_validation_mode = pydicom.config.IGNORE

_PREAMBLE_BYTES: Final = 128
_MAX_READS: Final = 300_000  # a film takes a few thousand, or three for each fragment of its pixels
_FIRST_GROUPS: Final = (b"\x02\x00", b"\x08\x00", b"\x00\x08")
_RESCALE: Final = {Tag("RescaleSlope"), Tag("RescaleIntercept")}
_IMPLIED_SYNTAX: Final = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


def is_dicom(data: bytes) -> bool:
    """Old equipment leaves out the preamble, and then the file opens with a low group number."""
    return data.startswith(b"DICM", _PREAMBLE_BYTES) or data.startswith(_FIRST_GROUPS)


class _Rationed(io.BytesIO):
    """A file of millions of empty elements would keep pydicom busy for minutes."""

    reads_left = _MAX_READS

    def read(self, size: int | None = -1) -> bytes:
        self.reads_left -= 1
        if self.reads_left < 0:
            raise Refused("too_large", "the DICOM file has far more elements than a film's")
        return super().read(size)


def parse(data: bytes) -> Dataset:
    stream = _Rationed(data)
    stream.seek(_PREAMBLE_BYTES + 4 if data.startswith(b"DICM", _PREAMBLE_BYTES) else 0)
    meta = FileMetaDataset(read_dataset(stream, False, True, stop_when=lambda tag, _vr, _length: tag.group != 2))
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:  # pydicom would inflate without a limit
        inflated = zlib.decompressobj(-zlib.MAX_WBITS).decompress(stream.read(), MAX_FILE_BYTES + 1)
        check_length(len(inflated))
        dataset = read_dataset(_Rationed(inflated), False, True)
        dataset.file_meta = meta
        return dataset
    dataset = pydicom.dcmread(_Rationed(data), force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = _IMPLIED_SYNTAX[dataset.original_encoding]  # type: ignore[index]
    return dataset


def shown_levels(dataset: Dataset) -> Floats:
    """The film, reduced, with bone bright. The look-up tables come after the reduction, where they cost little."""
    check_tags(dataset)
    check_size(dataset.Columns, dataset.Rows)
    values = stored_values(dataset)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        values = apply_color_lut(values, dataset)
    if values.ndim == 3:
        return reduce_to_film(values[..., 1])
    stored = reduce_to_film(values)
    levels = apply_modality_lut(_as_indices(stored) if dataset.get("ModalityLUTSequence") else stored, dataset)
    if dataset.get("VOILUTSequence"):
        levels = apply_voi_lut(_as_indices(levels), dataset)
    elif dataset.get("WindowCenter") is not None and np.ravel(dataset.get("WindowWidth") or 0)[0] > 1:
        # pydicom would rescale the window's output too, so that a negative slope would invert the film.
        windowed = apply_voi_lut(levels, _without_rescale(dataset))
        # A window left over from another bit depth shows a blank, or nearly: the film is better without it.
        if np.isin(windowed, [windowed.min(), windowed.max()]).mean() < 0.75:
            levels = windowed
    inverted = dataset.PhotometricInterpretation == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE"
    return levels.astype(np.float32) * (-1 if inverted else 1)


def _without_rescale(dataset: Dataset) -> Dataset:
    rest = Dataset()
    rest.update({tag: dataset[tag] for tag in dataset.keys() - _RESCALE if tag.group == 0x0028})
    return rest


def _as_indices(levels: Floats) -> np.ndarray:
    return np.rint(levels).astype(np.int32)
