import json
from collections import Counter

import pytest

from ardswatch.processors.errors import InputError
from ardswatch.streams.formats import files
from ardswatch.streams.formats.decoder import Decoder, Profiles, Refused
from ardswatch.streams.formats.files import decode_files, read_events
from ardswatch.streams.formats.outcome import CAUSES
from support.messages import adt, message, obx, oru

PULSE = obx("8867-4", "88")


@pytest.mark.parametrize("chunk_bytes", [7, 100, 4096])
@pytest.mark.parametrize("layout", [b"%b", b"\x0b%b\x1c\r", b"\xef\xbb\xbf%b\n\n"])
def test_no_message_is_lost_between_chunks(tmp_path, monkeypatch, chunk_bytes, layout):
    monkeypatch.setattr(files, "_CHUNK_BYTES", chunk_bytes)
    messages = [message(f"PID|1||{number}", PULSE).rstrip() for number in range(80)]
    (tmp_path / "feed").write_bytes(b"".join(layout % one for one in messages))
    assert [int(event.patient) for event in read_events([tmp_path], Profiles(), Counter())] == list(range(80))


def test_an_endless_message_is_refused_and_the_next_is_read(tmp_path):
    (tmp_path / "a.hl7").write_bytes(oru("NTE|" + "x" * 12_000_000) + oru(PULSE))
    first, second = (outcome.result for outcome in decode_files([tmp_path], Decoder()))
    assert first.cause == "too_large" and second.events


def test_beds_and_patients_are_found_in_later_files(tmp_path):
    (tmp_path / "a.hl7").write_bytes(message("PV1|1|I|MICU^4^B", PULSE))
    (tmp_path / "z.hl7").write_bytes(adt("A01", "P1", when="20260310010000-0500"))
    code = {"coding": [{"system": "http://loinc.org", "code": "8867-4"}]}
    pulse = {"resourceType": "Observation", "code": code, "subject": {"reference": "Patient/77"}, "valueInteger": 80}
    lines = [json.dumps(pulse | {"effectiveInstant": f"2026-03-10T0{hour}:00:00Z"}) for hour in (1, 2)]
    (tmp_path / "Observation.ndjson").write_text("\n".join(lines))
    patient = {"resourceType": "Patient", "id": "77", "identifier": [{"system": "LARK", "value": "P1"}]}
    (tmp_path / "Patient.json").write_text(json.dumps(patient, indent=2))
    events = list(read_events([tmp_path], Profiles({"monitors": {"bed_lookup": True}}), Counter()))
    assert [(event.patient, event.authority, event.replay) for event in events] == [("P1", "LARK", True)] * 4


def test_an_idle_monitor_is_counted_and_another_refusal_names_its_place(tmp_path):
    (tmp_path / "a.hl7").write_bytes(
        message(PULSE) + message("PID|1||7", obx("8867-4", "88", time=""), sent="202603100815")
    )
    left_out = Counter()
    assert len(list(read_events([tmp_path], Profiles(time_zone="UTC"), left_out))) == left_out["no_patient"] == 1
    with pytest.raises(InputError, match=r"a\.hl7, message 2: no_time_zone.*--timezone"):
        list(read_events([tmp_path], Profiles(), left_out))


@pytest.mark.parametrize(("zone", "refused_hl7"), [("UTC", set()), ("", {"no_time_zone"})])
def test_every_public_sample_is_decoded_ignored_or_refused_with_a_cause(shared, zone, refused_hl7):
    paths = [path for path in (shared / "hl7" / "public").glob("*/*") if path.name != "LICENSE"]
    outcomes = list(decode_files(paths, Decoder(Profiles(time_zone=zone))))
    assert {outcome.path for outcome in outcomes} == set(paths) and len(paths) > 100
    refused = {one.path.name: one.result.cause for one in outcomes if isinstance(one.result, Refused)}
    assert {cause for name, cause in refused.items() if not name.endswith(".json")} == refused_hl7
    assert {name for name in refused if name.endswith(".json")} == {
        "Observation-decimal.json",  # has no subject
        "Bundle-bundle-transaction.json",  # deletes
    }
    for _, _, result in outcomes:
        assert isinstance(result, Refused) or {dropped.cause for dropped in result.dropped} <= CAUSES.keys()
