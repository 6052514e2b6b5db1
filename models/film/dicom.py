"""DICOM files as a viewer would show them."""

import io
import logging
import warnings
import zlib
from typing import Final

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.filereader import read_dataset
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut, apply_voi_lut

from ardswatch.models.film.pixels import stored_values
from ardswatch.models.film.preparation import Floats, reduce_to_film
from ardswatch.models.film.refusal import MAX_FILE_BYTES, check_length, check_size
from ardswatch.models.film.tags import check_tags

# These libraries quote header values, names among them, in their logs and warnings.
for _library in ("pydicom", "pynetdicom", "PIL", "imagecodecs"):
    logging.getLogger(_library).handlers = [logging.NullHandler()]
    logging.getLogger(_library).propagate = False
    warnings.filterwarnings("ignore", module=rf"{_library}(\.|$)")
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
pydicom.config.settings.writing_validation_mode = pydicom.config.IGNORE

_PREAMBLE_BYTES: Final = 128
_FIRST_GROUPS: Final = (b"\x02\x00", b"\x08\x00", b"\x00\x08")
_IMPLIED_SYNTAX: Final = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


def is_dicom(data: bytes) -> bool:
    """Old equipment leaves out the preamble, and then the file opens with a low group number."""
    return data.startswith(b"DICM", _PREAMBLE_BYTES) or data.startswith(_FIRST_GROUPS)


def parse(data: bytes) -> Dataset:
    stream = io.BytesIO(data)
    stream.seek(_PREAMBLE_BYTES + 4 if data.startswith(b"DICM", _PREAMBLE_BYTES) else 0)
    meta = read_dataset(stream, False, True, stop_when=lambda tag, _vr, _length: tag.group != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:  # pydicom inflates without a limit
        check_length(len(zlib.decompressobj(-zlib.MAX_WBITS).decompress(stream.read(), MAX_FILE_BYTES + 1)))
    dataset = pydicom.dcmread(io.BytesIO(data), force=True)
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
        windowed = apply_voi_lut(levels, dataset)
        # A window left over from another bit depth shows a blank, or nearly: the film is better without it.
        if np.isin(windowed, [windowed.min(), windowed.max()]).mean() < 0.75:
            levels = windowed
    inverted = dataset.PhotometricInterpretation == "MONOCHROME1" or dataset.get("PresentationLUTShape") == "INVERSE"
    return levels.astype(np.float32) * (-1 if inverted else 1)


def _as_indices(levels: Floats) -> np.ndarray:
    return np.rint(levels).astype(np.int32)
