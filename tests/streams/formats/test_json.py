"""FHIR, and rows of the event table."""

import base64
import json

import pytest

from ardswatch.processors.events import CORRECTED, FINAL, RETRACTED, Location, Merge
from ardswatch.streams.formats.decoder import Decoder, Profiles, Refused
from ardswatch.streams.formats.identity import Identifier, identify
from support.messages import SENT_MS, TAKEN_MS, causes, decode, message, obx, rows, values

TAKEN, SENT = "2026-03-10T08:15:00-05:00", "2026-03-10T13:17:00Z"
SUBJECT = {"identifier": {"system": "urn:oid:2.999.7", "value": "P1"}}
PATIENT = {
    "resourceType": "Patient",
    "id": "77",
    "identifier": [
        {"system": "http://hl7.org/fhir/sid/us-ssn", "value": "999"},
        {"system": "urn:oid:2.999.7", "value": "P1", "type": {"coding": [{"code": "MR"}]}},
    ],
    "birthDate": "1961-02-03",
    "gender": "male",
}


def loinc(*codes):
    return {"coding": [{"system": "http://loinc.org", "code": code} for code in codes]}


def valued(code, value, unit):
    return {"code": loinc(*code.split()), "valueQuantity": {"value": value, "code": unit}}


def observation(code="8867-4", value=88, unit="/min", **more):
    fields = {"resourceType": "Observation", "status": "final", "subject": SUBJECT, "effectiveDateTime": TAKEN}
    return {key: one for key, one in (fields | valued(code, value, unit) | more).items() if one is not None}


def bundle(*entries, **more):
    entries = [one if "resourceType" not in one else {"resource": one} for one in entries]
    return {"resourceType": "Bundle", "type": "collection", "entry": entries} | more


def who(decoded):
    return [(event.patient, event.authority) for event in decoded.events]


PRESSURES = [valued("8480-6", 120, "mm[Hg]"), valued("8462-4", 80, "mm[Hg]")]
VENOUS = {"resourceType": "Specimen", "id": "s", "type": {"coding": [{"code": "BLDV"}]}}


@pytest.mark.parametrize(
    ("resource", "expected"),
    [
        (observation("2703-7", 8.4, "kPa"), {"pao2": 63.005183}),
        (observation("2708-6 59408-5", 93, "%"), {"spo2": 93}),
        (observation("85354-9", valueQuantity=None, component=PRESSURES), {"sbp": 120, "dbp": 80}),
        (observation("3150-0", valueQuantity=None, valueString="40%"), {"fio2": 0.4}),
        (observation("9269-2", valueQuantity=None, valueInteger=9), {"gcs": 9}),
        (observation("11556-8", 70, "mm[Hg]", specimen={"display": "Arterial blood"}), {"pao2": 70}),
        (observation("8302-2", 170, "cm", effectiveDateTime="2026-03-01"), {"height": 170}),
        (observation("20124-4", valueQuantity=None, valueCodeableConcept={"text": "CPAP"}), {"niv": 1}),
    ],
)
def test_observations(resource, expected):
    assert values(decode(resource)) == expected


@pytest.mark.parametrize(
    ("resource", "cause"),
    [
        (observation("11556-8", 70, "mm[Hg]"), "unknown_specimen"),
        (observation("2703-7", 40, "mm[Hg]", specimen={"reference": "#s"}, contained=[VENOUS]), "other_specimen"),
        (observation("8480-6 8440-0", 40, "mm[Hg]"), "not_used"),
        (observation(focus=[{"display": "fetus"}]), "not_used"),
        (observation(status="registered"), "no_value"),
        (observation(dataAbsentReason={"text": "error"}), "no_value"),
        (observation(interpretation=[{"coding": [{"code": "invalid"}]}]), "flagged"),
        (observation(modifierExtension=[{"url": "x"}]), "flagged"),
        (observation(valueQuantity=None, valueSampledData={"data": "88"}), "not_a_number"),
        (observation(valueQuantity=None, valueCodeableConcept={"coding": [{"code": "88"}]}), "not_a_number"),
        (observation(effectiveDateTime="2026-03-10"), "bad_time"),
        (observation(effectiveDateTime="2026-03-10T08:15:00"), "no_time_zone"),
        (observation(subject={"reference": "Group/1"}), "no_patient"),
        (observation(subject={"reference": "urn:uuid:absent"}), "no_patient"),
        (observation(component="Marker"), "malformed"),
        ({"request": {"method": "DELETE", "url": "Observation/1"}}, "malformed"),
    ],
)
def test_a_doubtful_resource_costs_no_neighbour(resource, cause):
    decoded = decode(bundle(resource, observation("59408-5", 93, "%")))
    assert (values(decoded), causes(decoded)) == ({"spo2": 93}, [cause])
    assert "Marker" not in repr(decoded)


def test_corrections_and_withdrawals():
    assert rows(decode(observation(status="amended"))) == [("P1", "heart_rate", TAKEN_MS, 88, CORRECTED)]
    withdrawn = observation(status="entered-in-error", valueQuantity=None)
    assert rows(decode(withdrawn)) == [("P1", "heart_rate", TAKEN_MS, None, RETRACTED)]


def test_a_result_is_known_when_issued_or_if_live_on_arrival():
    raw = bundle(observation("59408-5", 93, "%", issued=SENT), observation())
    assert [event.known_ms for event in decode(raw).events] == [TAKEN_MS, SENT_MS]
    assert [(event.known_ms, len(event.readings)) for event in decode(raw, SENT_MS + 1).events] == [(SENT_MS + 1, 2)]


@pytest.mark.parametrize(
    "resource",
    [
        observation(),
        observation(subject={"reference": "Patient?identifier=urn:oid:2.999.7%7CP1"}),
        observation(subject={"reference": "#77"}, contained=[PATIENT]),
        bundle(observation(subject={"reference": "Patient/77/_history/2"}), PATIENT),
        bundle(observation(subject={"reference": "urn:uuid:1"}), {"fullUrl": "urn:uuid:1", "resource": PATIENT}),
    ],
)
def test_fhir_hl7_and_dicom_find_the_same_patient(resource):
    profiles = Profiles({"all": {"authorities": {"2.999.7": "LARK"}}})
    from_fhir = who(Decoder(profiles).decode(json.dumps(resource).encode(), 0))
    from_hl7 = who(Decoder(profiles).decode(message("PID|1||P1^^^LARK&2.999.7&ISO", obx("8867-4", "88")), 0))
    from_dicom = identify(profiles, profiles.match("dicom", "PACS"), [Identifier("P1 ", ["", "2.999.7"])])
    assert from_fhir == from_hl7 == [from_dicom] == [("P1", "LARK")]


def test_a_servers_id_is_no_record_number_until_its_patient_says_so():
    bare = observation(subject={"reference": "https://ehr.example/fhir/Patient/77"})
    assert who(decode(bare)) == [("77", "FHIR")]
    assert who(decode(bare, reference_authority="LARK")) == [("77", "LARK")]
    decoded = decode(PATIENT, SENT_MS)
    assert who(decoded) == [("77", "FHIR"), ("P1", "2.999.7")]
    assert decoded.events[0].notices == (Merge(SENT_MS, "P1", "2.999.7"),)
    assert values(decoded) == {"age": 65, "male": 1}


def test_an_id_made_up_for_one_bundle_ties_no_patients_together():
    posted = {"fullUrl": "urn:uuid:1", "resource": PATIENT, "request": {"method": "POST", "url": "Patient"}}
    decoded = decode(bundle(posted, observation(subject={"reference": "urn:uuid:1"}), type="transaction"), SENT_MS)
    assert (who(decoded), decoded.events[0].notices) == ([("P1", "2.999.7")], ())


def test_a_replaced_patient_is_merged():
    link = [{"type": "replaced-by", "other": {"identifier": {"system": "urn:oid:2.999.7", "value": "P2"}}}]
    (event,) = decode(PATIENT | {"link": link, "meta": {"lastUpdated": SENT}}).events
    assert (event.patient, event.notices) == ("P1", (Merge(SENT_MS, "P2", "2.999.7"),))


@pytest.mark.parametrize(
    ("changes", "marks", "is_placed"),
    [
        ({}, [("admitted", TAKEN_MS, FINAL)], True),
        ({"status": "finished"}, [("admitted", TAKEN_MS, FINAL), ("discharged", SENT_MS, FINAL)], False),
        ({"status": "entered-in-error"}, [("admitted", TAKEN_MS, RETRACTED)], False),
        ({"status": "finished", "class": {"code": "EMER"}}, [], False),
        ({"status": "finished", "partOf": {"reference": "Encounter/1"}}, [], False),
        ({"class": {"code": "AMB"}}, [], False),
        ({"status": "planned"}, [], False),
    ],
)
def test_encounters(changes, marks, is_placed):
    places = [
        {"location": {"display": name}, "physicalType": {"coding": [{"code": kind}]}, "status": status}
        for name, kind, status in (("MICU", "wa", "active"), ("B", "bd", "active"), ("A", "bd", "completed"))
    ]
    stay = {"resourceType": "Encounter", "status": "in-progress", "class": {"code": "IMP"}, "subject": SUBJECT}
    decoded = decode(stay | {"period": {"start": TAKEN, "end": SENT}, "location": places} | changes)
    assert [(name, time_ms, status) for _, name, time_ms, _, status in rows(decoded)] == marks
    assert [one for event in decoded.events for one in event.notices] == [Location(TAKEN_MS, "MICU", "B")] * is_placed


TEXT = "Diffuse bilateral airspace opacities."
REPORT = {"resourceType": "DiagnosticReport", "status": "final", "subject": SUBJECT, "effectiveDateTime": TAKEN}


@pytest.mark.parametrize(
    "text",
    [
        {"conclusion": TEXT},
        {"presentedForm": [{"contentType": "text/plain", "data": base64.b64encode(TEXT.encode()).decode()}]},
        {"text": {"div": f"<div><p>{TEXT}</p></div>"}},
    ],
)
def test_chest_reports(text):
    numbers = [{"value": "R1"}, {"value": "ACC1", "type": {"coding": [{"code": "ACSN"}]}}]
    (found,) = decode(REPORT | text | {"code": loinc("36643-5"), "identifier": numbers}).events[0].notices
    assert (found.time_ms, found.bilateral, found.study) == (TAKEN_MS, 1, "ACC1")
    assert not decode(REPORT | text | {"code": {"text": "CT abdomen"}}).events


def test_a_gas_panel_says_what_its_results_specimen_is():
    result = observation("11556-8", 70, "mm[Hg]", id="o")
    panel = REPORT | {"code": loinc("24336-0")}
    assert values(decode(bundle(result, panel | {"result": [{"reference": "Observation/o"}]}))) == {"pao2": 70}
    assert values(decode(panel | {"result": [{"reference": "#o"}], "contained": [result]})) == {"pao2": 70}


def test_bundles_nest_only_so_deep():
    nested = observation()
    for _ in range(8):
        nested = bundle(nested)
    assert values(decode(nested)) == {"heart_rate": 88}
    with pytest.raises(Refused, match="too_large"):
        decode(bundle(nested))


def test_the_source_chooses_the_profile():
    raw = observation(code="x", meta={"source": "https://lab.example#1"}) | {"code": {"text": "Pulse"}}
    decoded = decode(raw, application="https://lab.example", codes={"pulse": "heart_rate"})
    assert (decoded.feed, values(decoded)) == ("feed", {"heart_rate": 88})


ROW = {"patient": "P1", "time": TAKEN, "variable": "pao2", "value": 70}


def test_rows_come_alone_in_arrays_or_a_line_each():
    other = ROW | {"variable": "FiO2", "value": "40", "unit": "%"}
    for raw in ([ROW, other], b"\xef\xbb\xbf%b\r\n\r\n%b\r\n" % (json.dumps(ROW).encode(), json.dumps(other).encode())):
        decoded = decode(raw, SENT_MS)
        assert (values(decoded), who(decoded)) == ({"pao2": 70, "fio2": 0.4}, [("P1", "")])


def test_a_rows_optional_fields():
    row = ROW | {"patient": 7, "authority": "LARK", "received": SENT, "status": "retracted", "value": None}
    decoded = decode(row)
    assert (rows(decoded), decoded.events[0].known_ms) == ([("7", "pao2", TAKEN_MS, None, RETRACTED)], SENT_MS)
    assert who(decoded) == [("7", "LARK")]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"variable": "pa02"}, "unmapped_code"),
        ({"unit": "furlongs"}, "unknown_unit"),
        ({"value": 9000}, "implausible"),
        ({"status": "deleted"}, "malformed"),
        ({"time": 1773148500}, "malformed"),
        ({"time": "2099-01-01T00:00Z"}, "future_time"),
        ({"patient": None}, "no_patient"),
    ],
)
def test_a_bad_row_costs_no_neighbour(changes, cause):
    decoded = decode([ROW | changes, ROW | {"variable": "spo2"}], SENT_MS)
    assert (values(decoded), causes(decoded)) == ({"spo2": 70}, [cause])
