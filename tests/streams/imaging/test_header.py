from datetime import datetime

import pytest

from ardswatch.models.film import dicom
from ardswatch.models.film.reading import read_film
from ardswatch.processors.times import to_ms
from ardswatch.streams.formats.decoder import Decoder
from ardswatch.streams.formats.outcome import Refused
from ardswatch.streams.formats.profiles import Profiles
from ardswatch.streams.imaging.header import profile_of, study_of
from ardswatch.streams.imaging.reduced import reduced_dicom
from support.films import dicom_file, item
from support.pipeline import observations

RECEIVED_MS = to_ms(datetime.fromisoformat("2026-07-01T20:00Z"))


@pytest.fixture
def study(chest):
    """What the agent reads from the gateway's small copy, which must be what it reads from the original."""

    def read(feed=None, **tags):
        profiles = Profiles({"xray": {"application": "PORTABLE*", **(feed or {})}})
        data = dicom_file(chest, **{"StudyDate": "20260701", "StudyTime": "1200"} | tags)
        original = dicom.parse(data)
        small = dicom.parse(reduced_dicom(read_film(data), original, "PORTABLE1"))
        found = [
            study_of(profiles, profile_of(profiles, one, "PORTABLE1"), one, RECEIVED_MS) for one in (small, original)
        ]
        assert found[0] == found[1]
        return found[0]

    return read


@pytest.mark.parametrize(
    ("feed", "tags", "utc"),
    [
        ({}, {}, "12:00"),
        ({}, {"TimezoneOffsetFromUTC": "-0500"}, "17:00"),
        ({"time_zone": "Europe/Berlin"}, {"TimezoneOffsetFromUTC": None}, "10:00"),
        ({"time_zone": "Europe/Berlin", "ignore_header_zone": True}, {}, "10:00"),
        ({}, {"AcquisitionDate": "20260701", "AcquisitionTime": "121530.25"}, "12:15:30"),
        ({}, {"AcquisitionDateTime": "20260701123000+0100", "TimezoneOffsetFromUTC": None}, "11:30"),
        ({}, {"ContentDate": "20260701", "ContentTime": "1900"}, "12:00"),
        ({}, {"StudyTime": "", "ContentDate": "20260701", "ContentTime": "1900"}, "19:00"),
    ],
)
def test_when_the_film_was_taken(study, feed, tags, utc):
    assert study(feed, **tags).time_ms == to_ms(datetime.fromisoformat(f"2026-07-01T{utc}Z"))


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"TimezoneOffsetFromUTC": None}, "no_time_zone"),
        ({"StudyTime": None}, "bad_time"),
        ({"StudyDate": "20261399"}, "bad_time"),
        ({"StudyDate": "20310701"}, "future_time"),
        ({"PatientID": ""}, "no_patient"),
    ],
)
def test_nothing_is_guessed(study, tags, cause):
    with pytest.raises(Refused, match=cause):
        study(**tags)


@pytest.mark.parametrize(
    ("feed", "tags"),
    [
        ({}, {}),
        ({"authority": "H"}, {"IssuerOfPatientID": None}),
        (
            {"authorities": {"2.999.7": "H"}},
            {"IssuerOfPatientID": None, "IssuerOfPatientIDQualifiersSequence": [item(UniversalEntityID="2.999.7")]},
        ),
        (
            {"identifier_authority": "H"},
            {
                "PatientID": "R7",
                "IssuerOfPatientID": "RADIOLOGY",
                "OtherPatientIDsSequence": [item(PatientID="1001", IssuerOfPatientID="H")],
            },
        ),
    ],
)
def test_the_patient_is_the_one_that_hl7_names(study, feed, tags):
    (event,) = Decoder(Profiles()).decode(observations("1001", spo2=90), 0).events
    assert study(feed, **tags)[:2] == (event.patient, event.authority)


def test_identifiers_keep_their_letters(study):
    assert study(SpecificCharacterSet="ISO_IR 100", PatientID="Ø17").patient == "Ø17"
