"""A film as a DICOM file of under 100 kB, which fits any Kafka record and names nobody."""

import io
from typing import Final

from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from ardswatch.streams.imaging.header import KEYWORDS

_MAX_VALUE_CHARACTERS: Final = 300
_MAX_ITEMS: Final = 20


def reduced_dicom(film: Image.Image, header: Dataset, sender: str) -> bytes:
    """`film`, with only those tags of `header` that say whose it is and when it was taken."""
    dataset = _needed(header)
    dataset.SpecificCharacterSet = "ISO_IR 192"
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    pixels = film.tobytes()
    # Derived from the content, so that a film sent twice gives the same bytes, and so the same key.
    dataset.SOPInstanceUID = uid.generate_uid(
        entropy_srcs=[pixels.hex(), *(str(tag.value) for tag in dataset.iterall())]
    )
    dataset.Modality = "CR"
    dataset.ImageType = ["DERIVED", "SECONDARY"]
    dataset.Columns, dataset.Rows = film.size
    dataset.SamplesPerPixel, dataset.PhotometricInterpretation, dataset.PixelRepresentation = 1, "MONOCHROME2", 0
    dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = 8, 8, 7
    dataset.add_new("PixelData", "OB", pixels)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.file_meta.SourceApplicationEntityTitle = sender
    dataset.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def _needed(header: Dataset) -> Dataset:
    kept = Dataset()
    for keyword in KEYWORDS:
        if value := header.get(keyword):
            is_sequence = keyword.endswith("Sequence")
            copy = [_needed(item) for item in value[:_MAX_ITEMS]] if is_sequence else str(value)[:_MAX_VALUE_CHARACTERS]
            setattr(kept, keyword, copy)
    return kept
