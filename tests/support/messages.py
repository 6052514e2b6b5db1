"""Build small HL7 messages, and state what came of them in plain words."""

import json
import math
from datetime import datetime

SENT = "20260310081700-0500"
TAKEN = "20260310081500-0500"
PID = "PID|1||P1^^^LARK^MR"


def ms(iso):
    return round(datetime.fromisoformat(iso).timestamp() * 1000)


SENT_MS, TAKEN_MS = ms("2026-03-10T13:17Z"), ms("2026-03-10T13:15Z")


def segment(name, **fields):
    """`segment("OBR", f4="BG", f15="BLDA")`"""
    values = {int(key[1:]): value for key, value in fields.items()}
    return "|".join([name, *(values.get(number, "") for number in range(1, max(values, default=0) + 1))])


def message(*segments, kind="ORU^R01", sent=SENT, sender="HUB", control="C1", tail=""):
    header = f"MSH|^~\\&|{sender}|LARK|EWS|LARK|{sent}||{kind}|{control}|P|2.5.1{tail}"
    return "\r".join([header, *segments, ""]).encode()


def obx(code, value, unit="", *, type="NM", status="F", time=TAKEN, sub_id="", flags=""):
    if "^" not in code:
        code += "^^LN" if "-" in code else "^^MDC" if code.isdigit() else "^^L"
    return segment("OBX", f1="1", f2=type, f3=code, f4=sub_id, f5=value, f6=unit, f8=flags, f11=status, f14=time)


def oru(*segments, **header):
    order = [] if any(one.startswith("OBR") for one in segments) else [segment("OBR", f1="1", f4="X^Results", f7=TAKEN)]
    return message(PID, *order, *segments, **header)


def adt(trigger, patient="P1", bed="MICU^4^B", when=TAKEN, *more, **visit):
    pv1 = segment("PV1", **{"f2": "I", "f3": bed} | visit)
    return message(f"EVN|{trigger}|{when}", f"PID|1||{patient}^^^LARK^MR", pv1, *more, kind=f"ADT^{trigger}")


def decode(raw, received_ms=0, **profile):
    from ardswatch.streams.formats.decoder import Decoder, Profiles

    raw = raw if isinstance(raw, bytes) else json.dumps(raw).encode()
    return Decoder(Profiles({"feed": profile} if profile else {})).decode(raw, received_ms)


def rows(decoded):
    """(patient, variable, time_ms, value, status) of every reading."""
    from ardswatch.processors.variables import VARIABLES

    return [
        (event.patient, VARIABLES[variable].name, time_ms, None if math.isnan(value) else value, status)
        for event in decoded.events
        for time_ms, variable, value, status, _ in event.readings
    ]


def values(decoded):
    """The standing values by variable, where each occurs once."""
    standing = [(name, value) for _, name, _, value, status in rows(decoded) if status != 3]
    assert len(standing) == len(dict(standing))
    return dict(standing)


def causes(decoded):
    return [dropped.cause for dropped in decoded.dropped]


def expected_cases(shared):
    folder = shared / "hl7" / "cases"
    return {folder / name: case for name, case in json.loads((folder / "expected.json").read_text()).items()}


def assert_meets(case, lines):
    """`lines` are as `decode` prints them."""
    for kind in ("observation", "retraction"):
        wanted = {(one["patient"], one["variable"], ms(one["time"])): one for one in case.get(f"{kind}s", [])}
        found = [line for line in lines if line["type"] == kind]
        assert sorted((one["patient"], one["variable"], ms(one["time"])) for one in found) == sorted(wanted), case
        for one in found if kind == "observation" else ():
            assert abs(one["value"] - wanted[one["patient"], one["variable"], ms(one["time"])]["value"]) <= 0.02, case
