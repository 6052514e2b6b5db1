import pytest

from ardswatch.processors.errors import InputError
from ardswatch.streams.formats.profiles import Profiles


def test_the_most_specific_profile_wins_whatever_the_order():
    tables = {
        "rest": {},
        "json": {"format": "fhir"},
        "gases": {"application": "ABL*"},
        "east": {"application": "ABL90", "facility": "EAST"},
    }
    senders = [
        ("hl7", "abl90", "east"),
        ("hl7", "ABL90", "WEST"),
        ("fhir",),
        ("hl7", "HUB"),
        ("hl7", "ARDSWATCH-REPLAY"),
    ]
    assert [Profiles(tables).match(*sender).name for sender in senders] == ["east", "gases", "json", "rest", "replay"]


@pytest.mark.parametrize(
    ("tables", "complaint"),
    [
        ({"a": {"timezone": "UTC"}}, "did you mean 'time_zone'"),
        ({"a": {"time_zone": "Eastern"}}, "unknown time zone"),
        ({"a": {"charset": "utf-16"}}, "cannot carry HL7"),
        ({"a": {"codes": {"HR": "heartrate"}}}, "did you mean 'heart_rate'"),
        ({"a": {"support": {"NP": "prongs"}}}, "kind of support"),
        ({"a": {"mode": "fast"}}, "mode"),
        ({"a": "live"}, "must be a table"),
        ({"a": {}, "b": {"mode": "replay"}}, "match the same senders"),
        ({"a": {"authorities": {"1": "X"}}, "b": {"format": "fhir", "authorities": {"1": "Y"}}}, "different authority"),
    ],
)
def test_a_mistake_is_named(tables, complaint):
    with pytest.raises(InputError, match=complaint):
        Profiles(tables)
