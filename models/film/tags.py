"""What a DICOM header alone rules out. Tags never rule a film in: they are often missing, and sometimes wrong."""

import re
from typing import Final

from pydicom import Dataset

from ardswatch.models.film.refusal import Refused

_PROJECTION_MODALITIES: Final = {"", "CR", "DX", "DR", "RG", "XR", "OT", "SC"}
_CHEST: Final = re.compile("CHEST|TH?ORA[XCK]|LUNG|CXR")
# Defined terms of DICOM PS3.16 annex L. Other text may be a local word for chest, so the image check decides.
_OTHER_PARTS: Final = re.compile(
    r"\b(?:ABDOMEN|ABDOMENPELVIS|ANKLE|ARM|BREAST|CALCANEUS|CLAVICLE|COCCYX|[CTLS]{0,2}SPINE|ELBOW|EXTREMITY|FEMUR|"
    r"FINGER|FOOT|FOREARM|HAND|HEAD|HIP|HUMERUS|JAW|KNEE|LEG|NECK|PELVIS|SHOULDER|SKULL|THIGH|THUMB|TIBIA|TOE|WRIST)\b"
)
_OTHER_VIEWS: Final = re.compile(r"\b(?:LL|RL|LAT|LATERAL|[LR]LD|DECUBITUS|[LR][LAP]O|OBLIQUE)\b")
_FRONTAL: Final = re.compile(r"\b(?:AP|PA)\b")
_HUMAN: Final = re.compile("HOMO SAPIENS|HUMAN|^$")


def check_tags(dataset: Dataset) -> None:
    def text(keyword: str) -> str:
        return str(dataset.get(keyword) or "").upper().strip()

    if (modality := text("Modality")) not in _PROJECTION_MODALITIES:
        named = modality if re.fullmatch("[A-Z]{2,3}", modality) else "another"
        raise Refused("not_chest", f"not a radiograph: the modality is {named}")
    species = [item.get("CodeMeaning") for item in dataset.get("PatientSpeciesCodeSequence") or []]
    if text("AnatomicalOrientationType") == "QUADRUPED" or not all(
        _HUMAN.search(str(name or "").upper()) for name in [text("PatientSpeciesDescription"), *species]
    ):
        raise Refused("not_chest", "not a human: the header names another species")
    part = text("BodyPartExamined")
    if (other := _OTHER_PARTS.search(part)) and not _CHEST.search(part):
        raise Refused("not_chest", f"not a chest: the body part is {other[0]}")
    view = text("ViewPosition")
    if (other := _OTHER_VIEWS.search(view)) and not _FRONTAL.search(view):
        raise Refused("not_chest", f"not a frontal view: the view is {other[0]}")
    if not _FRONTAL.search(view) and any(axis[:1] in ("A", "P") for axis in dataset.get("PatientOrientation") or ()):
        raise Refused("not_chest", "not a frontal view: the image runs from the patient's front to back")
    if (frames := int(dataset.get("NumberOfFrames") or 1)) > 1:
        raise Refused("not_chest", f"not a single radiograph: the file has {frames} frames")
    if "PixelData" not in dataset:
        raise Refused("unreadable", "the DICOM file holds no image, or is cut short")
