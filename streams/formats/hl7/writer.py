"""Write an event as the ORU^R01 that `replay` sends. Decoding it gives back the same event, bit for bit."""

import hashlib
import math
from decimal import Decimal
from functools import lru_cache

import msgspec

from ardswatch.processors.events import RETRACTED, Event, Location, Reading
from ardswatch.processors.variables import ID, VARIABLES, Variable
from ardswatch.streams.formats.codes import MEANINGS, OWN_SYSTEM
from ardswatch.streams.formats.hl7.structure import NOTICE_SEGMENT
from ardswatch.streams.formats.hl7.syntax import escape
from ardswatch.streams.formats.hl7.timestamps import format_timestamp
from ardswatch.streams.formats.profiles import REPLAY_APPLICATION

_UCUM = {
    "mmHg": "mm[Hg]",
    "cmH2O": "cm[H2O]",
    "°C": "Cel",
    "10^9/L": "10*9/L",
    "pH": "[pH]",
    "score": "{score}",
    "years": "a",
    **dict.fromkeys(("fraction", "flag", "probability"), "1"),
}
_STATUS_LETTERS = "PFCD"
_PLACES = {ID["admitted"]: -1, ID["discharged"]: 1}
# A table does not say how these were measured, so they go under the codes that do not either.
_GENERAL_CODES = {
    "sbp": "8480-6",
    "dbp": "8462-4",
    "map": "8478-0",
    "temperature": "8310-5",
    "fio2": "3150-0",
    "lactate": "32693-4",
}


def _code(variable: Variable) -> str:
    loinc = (code for (system, code), meaning in MEANINGS.items() if system == "LN" and meaning.target == variable.name)
    code = _GENERAL_CODES.get(variable.name) or next(loinc, None)
    return f"{code}^{variable.label}^LN" if code else f"{variable.name}^{variable.label}^{OWN_SYSTEM}"


_CODES = [_code(variable) for variable in VARIABLES]
_UNITS = [f"{_UCUM.get(variable.unit, variable.unit)}^^UCUM" for variable in VARIABLES]


def encode(event: Event) -> bytes:
    r"""MSH-7 is when the event became known, and OBX-4 each value's source rank. Notices go in Z segments.

    >>> print(encode(Event("7", "", 0, [(0, ID["spo2"], 93.0, 1, 0)])).decode().split("\r")[3])
    OBX|1|NM|59408-5^SpO2^LN|0|93.0|%^^UCUM|||||F|||19700101000000+0000
    """
    known = format_timestamp(event.known_ms)
    segments = [f"PID|1||{_exact(event.patient)}^^^{_exact(event.authority)}^MR"]
    places = [notice for notice in event.notices if isinstance(notice, Location)]
    segments += [f"PV1|1|I|{escape(place.unit)}^^{escape(place.bed)}" for place in places[-1:]]
    segments.append(f"OBR|1|||182777000^monitoring of patient^SCT|||{known}")
    for number, (time_ms, variable, value, status, rank) in enumerate(sorted(event.readings, key=_place), 1):
        segments.append(
            f"OBX|{number}|NM|{_CODES[variable]}|{rank}|{_number(value)}|{_UNITS[variable]}|||||"
            f"{_STATUS_LETTERS[status]}|||{format_timestamp(time_ms)}"
        )
    segments += [f"{NOTICE_SEGMENT}|{escape(msgspec.json.encode(notice).decode())}" for notice in event.notices]
    body = "\r".join(segments).encode()
    # From the content, so that a resend has the same control id.
    control_id = hashlib.blake2b(body, digest_size=10).hexdigest()
    header = f"MSH|^~\\&|{REPLAY_APPLICATION}||||{known}||ORU^R01^ORU_R01|{control_id}|P|2.6||||||UNICODE UTF-8"
    return b"%b\r%b\r" % (header.encode(), body)


def _place(reading: Reading) -> int:
    return 0 if reading[3] == RETRACTED else _PLACES.get(reading[1], 0)


def _number(value: float) -> str:
    """HL7's numbers have no exponent."""
    text = repr(float(value))
    return "" if math.isnan(value) else format(Decimal(text), "f") if "e" in text else text


@lru_cache(maxsize=4096)
def _exact(text: str) -> str:
    """Spaces at either end are escaped too, since readers trim them."""
    escaped = escape(text)
    return escaped if escaped == escaped.strip() else f"\\X{text.encode().hex().upper()}\\"
