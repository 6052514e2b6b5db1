"""Send any film as if it had been taken of a given patient, for demonstrations and trials of a feed."""

import io
from datetime import UTC, datetime
from pathlib import Path
from typing import Final

import pydicom
from pynetdicom import AE

from ardswatch.models.film.reading import read_film
from ardswatch.processors.errors import InputError
from ardswatch.streams.formats.profiles import REPLAY_APPLICATION
from ardswatch.streams.imaging.receiver import SUCCESS
from ardswatch.streams.imaging.reduced import reduced_dicom

DEMO_FILM: Final = Path(__file__).with_name("demo_film.png")
"""A real chest film. `demo_film.txt` has its origin and licence."""


def staged_dicom(film: Path | bytes, *, patient: str, authority: str, time_ms: int, accession: str) -> bytes:
    """A DICOM, PNG or JPEG film under a header that keeps nothing of its own. Raises `Refused`."""
    taken = datetime.fromtimestamp(time_ms // 1000, UTC)
    header = pydicom.Dataset()
    header.PatientID, header.IssuerOfPatientID, header.AccessionNumber = patient, authority, accession
    header.StudyDate, header.StudyTime, header.TimezoneOffsetFromUTC = f"{taken:%Y%m%d}", f"{taken:%H%M%S}", "+0000"
    dataset = pydicom.dcmread(io.BytesIO(reduced_dicom(read_film(film), header, REPLAY_APPLICATION)))
    dataset.ImageComments = "STAGED: this film is not of this patient"
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = (pydicom.uid.generate_uid() for _ in range(2))
    dataset.save_as(file := io.BytesIO())
    return file.getvalue()


def send_film(dicom: bytes, address: str, *, sender: str = REPLAY_APPLICATION) -> None:
    """C-STORE to HOST:PORT, returning once the film is stored. The default AE title marks it as replayed."""
    dataset = pydicom.dcmread(io.BytesIO(dicom))
    host, _, port = address.rpartition(":")
    entity = AE(sender)
    entity.connection_timeout = 10
    entity.add_requested_context(dataset.SOPClassUID, dataset.file_meta.TransferSyntaxUID)
    association = entity.associate(host.strip("[]"), int(port))
    if not association.is_established:
        raise InputError(f"no DICOM receiver at {address} would take the film")
    try:
        answer = association.send_c_store(dataset)
    finally:
        association.release()
    if answer.get("Status") != SUCCESS:
        raise InputError(f"{address} did not store the film: {answer.get('ErrorComment', 'it gave no reason')}")
