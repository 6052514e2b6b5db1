"""Whose film it is and when it was taken, by the same feed profiles as HL7 and FHIR."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Final, NamedTuple

from pydicom import Dataset

from ardswatch.processors.events import Event, Imaging
from ardswatch.streams.formats import clock
from ardswatch.streams.formats.identity import Identifier, identify
from ardswatch.streams.formats.outcome import Refused, Unusable
from ardswatch.streams.formats.profiles import REPLAY, REPLAY_APPLICATION, Profile, Profiles

KEYWORDS: Final = (
    *("PatientID", "IssuerOfPatientID", "IssuerOfPatientIDQualifiersSequence", "OtherPatientIDsSequence"),
    *("UniversalEntityID", "IdentifierTypeCode", "AccessionNumber", "InstitutionName"),
    *(f"{stage}{part}" for stage in ("Acquisition", "Study", "Series", "Content") for part in ("Date", "Time")),
    *("AcquisitionDateTime", "TimezoneOffsetFromUTC"),
)
"""Every tag that this module reads."""

_MOMENT: Final = re.compile(r"(\d{8})(\d\d)(\d\d)?(\d\d)?(?:\.\d*)?([+-]\d{4})?")


class Study(NamedTuple):
    patient: str
    authority: str
    accession: str
    time_ms: int
    received_ms: int
    replay: bool

    def event(self, bilateral: float, film_key: str) -> Event:
        finding = Imaging(self.time_ms, "film", bilateral, self.accession, film_key)
        known_ms = self.time_ms if self.replay else self.received_ms
        return Event(self.patient, self.authority, known_ms, [], (finding,), self.received_ms, self.replay)


def profile_of(profiles: Profiles, header: Dataset, sender: str) -> Profile:
    """A profile's `application` is the sender's AE title, and its `facility` is the Institution Name."""
    return REPLAY if sender == REPLAY_APPLICATION else profiles.match("dicom", sender, _text(header, "InstitutionName"))


def study_of(profiles: Profiles, profile: Profile, header: Dataset, received_ms: int) -> Study:
    """Raises `Refused` where the header names no patient, or no believable time."""
    others = header.get("OtherPatientIDsSequence") or []
    identity = identify(profiles, profile, [_identifier(header, "MR"), *(_identifier(item, "") for item in others)])
    if identity is None:
        raise Refused("no_patient", feed=profile.name)
    try:
        time_ms = _taken_ms(header, profile, received_ms)
    except Unusable as fault:
        raise Refused(fault.cause, feed=profile.name) from None
    if time_ms > clock.latest_believable_ms(profile, received_ms):
        raise Refused("future_time", feed=profile.name)
    return Study(*identity, _text(header, "AccessionNumber")[:64], time_ms, received_ms, profile.mode == "replay")


def _text(dataset: Dataset, keyword: str) -> str:
    return str(dataset.get(keyword) or "").strip()


def _identifier(dataset: Dataset, unstated_type: str) -> Identifier:
    qualifiers = (dataset.get("IssuerOfPatientIDQualifiersSequence") or [Dataset()])[0]
    issuers = [_text(dataset, "IssuerOfPatientID"), _text(qualifiers, "UniversalEntityID")]
    return Identifier(_text(dataset, "PatientID"), issuers, _text(qualifiers, "IdentifierTypeCode") or unstated_type)


def _taken_ms(header: Dataset, profile: Profile, received_ms: int) -> int:
    """The exposure, but not before its study began. Series and content times can be those of later processing."""
    for stages in (("Acquisition", "Study"), ("Series",), ("Content",)):
        texts = [_text(header, f"{stage}Date") + _text(header, f"{stage}Time") for stage in stages]
        stated = [_moment(text) for text in (_text(header, "AcquisitionDateTime"), *texts)]
        if moments := [moment for moment in stated if moment]:
            zone = next((moment.tzinfo for moment in moments if moment.tzinfo), clock.zone_of(profile))
            with suppress(ValueError):
                if re.fullmatch(r"[+-]\d{4}", offset := _text(header, "TimezoneOffsetFromUTC")):
                    zone = zone if profile.ignore_header_zone else clock.fixed_zone(offset)
            sent_ms = received_ms if clock.is_live(profile, received_ms) else None
            return max(clock.instant_ms(moment, zone, sent_ms) for moment in moments)
    raise Unusable("bad_time")


def _moment(text: str) -> datetime | None:
    """
    >>> str(_moment("2026.03.0914:05:07.25")), str(_moment("2026030914-0500")), _moment("20260309")
    ('2026-03-09 14:05:07', '2026-03-09 14:00:00-05:00', None)
    """
    found = _MOMENT.fullmatch(text[:10].replace(".", "") + text[10:].replace(":", ""))
    if not found:
        return None
    day, hour, minute, second, offset = found.groups()
    try:
        return datetime.fromisoformat(f"{day}T{hour}{minute or '00'}{second or '00'}{offset or ''}")
    except ValueError:
        return None
