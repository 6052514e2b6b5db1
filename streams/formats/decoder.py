"""Any inbound message to events."""

from collections.abc import Callable, Iterable
from typing import Any, Final, TypeVar

import msgspec

from ardswatch.processors.events import Location, patient_key
from ardswatch.streams.formats.fhir.document import Directory
from ardswatch.streams.formats.fhir.reader import FhirReader
from ardswatch.streams.formats.hl7.reader import Hl7Reader
from ardswatch.streams.formats.hl7.syntax import BOM, is_one_bare_message, split_batch
from ardswatch.streams.formats.mapping import Plan
from ardswatch.streams.formats.outcome import MAX_MESSAGE_BYTES, Decoded, Dropped, Refused
from ardswatch.streams.formats.profiles import Profile, Profiles
from ardswatch.streams.formats.rows import RowReader

__all__ = ["Decoded", "Decoder", "Dropped", "Profiles", "Refused", "is_json", "parse_json", "routing_key"]

MAX_JSON_OBJECTS: Final = 400_000

_Part = TypeVar("_Part")
_JSON = msgspec.json.Decoder(dict[str, Any] | list[dict[str, Any]])


class Decoder:
    r"""Does no I/O, and what it gives for a message never depends on earlier ones.

    >>> message = b"MSH|^~\\&|||||202603100817-0500||ORU^R01|1|P|2.6\rPID|||7\rOBX||NM|8310-5^^LN||101.3|[degF]"
    >>> Decoder().decode(message, received_ms=0).events[0].readings
    [(1773148620000, 6, 38.5, 1, 1)]
    """

    def __init__(self, profiles: Profiles | None = None) -> None:
        self.profiles = profiles or Profiles()
        self._hl7 = Hl7Reader(self.profiles)
        self.fhir = FhirReader(self.profiles)
        self._rows = RowReader(self.profiles)

    def decode(self, raw: bytes, received_ms: int) -> Decoded:
        """HL7 v2 (one message or a batch), FHIR, or rows of an event table as JSON. Raises only `Refused`.

        With a `received_ms` of 0, as for files, every feed is taken as replayed.
        """
        if len(raw) > MAX_MESSAGE_BYTES:
            raise Refused("too_large")
        if is_one_bare_message(raw):
            return self._hl7.read(raw, received_ms)
        if is_json(raw):
            return self.decode_objects(parse_json(raw), received_ms, {})
        return _each(lambda message: self._hl7.read(message, received_ms), split_batch(raw))

    def decode_objects(self, objects: list[dict[str, Any]], received_ms: int, directory: Directory) -> Decoded:
        if any("resourceType" in fields for fields in objects):
            return _each(lambda fields: self.fhir.read(fields, received_ms, directory), objects)
        return self._rows.read(objects, received_ms)

    def hl7_profile(self, msh: list[str]) -> Profile:
        """The profile for a message with these MSH fields, even one that is refused."""
        return self._hl7.senders[msh[2], msh[3]][0]

    def plans(self) -> list[tuple[str, Plan]]:
        """What has lately been made of each feed's codes and units."""
        return [*self._hl7.plans(), *self.fhir.plans(), *self._rows.plans()]


def is_json(raw: bytes) -> bool:
    return raw[:4096].removeprefix(BOM).lstrip()[:1] in (b"{", b"[")


def parse_json(raw: bytes, max_objects: int = MAX_JSON_OBJECTS) -> list[dict[str, Any]]:
    """An object, an array of them, or one a line."""
    if len(raw) > max_objects and raw.count(b"{") + raw.count(b"[") > max_objects:
        raise Refused("too_large", f"and hold {max_objects:,} JSON objects and arrays")
    try:
        documents = _JSON.decode_lines(raw.removeprefix(BOM))
    except RecursionError:
        raise Refused("malformed", "the JSON is nested too deeply") from None
    except UnicodeDecodeError:
        raise Refused("unknown_charset", "JSON must be UTF-8") from None
    except msgspec.DecodeError as error:  # names a position, never the content
        raise Refused("malformed", str(error)) from None
    return [fields for document in documents for fields in (document if isinstance(document, list) else [document])]


def routing_key(decoded: Decoded) -> str:
    """The key that keeps a raw message in order with the others about its patient or its bed."""
    for event in decoded.events:
        return patient_key(event.patient, event.authority)
    for placed in decoded.at_beds:
        return next(f"bed:{one.unit}:{one.bed}" for one in placed.event.notices if isinstance(one, Location))
    return ""


def _each(read: Callable[[_Part], Decoded], parts: Iterable[_Part]) -> Decoded:
    """One refused message of a batch does not cost the others."""
    taken, refusals = [], []
    first_refusal = None
    for part in parts:
        try:
            taken.append(read(part))
        except Refused as refused:
            first_refusal = first_refusal or refused
            refusals.append(Dropped(refused.cause, detail=refused.detail))
    if first_refusal and not taken:
        raise first_refusal
    return Decoded(
        taken[0].feed if taken else "default",
        [event for decoded in taken for event in decoded.events],
        [*(dropped for decoded in taken for dropped in decoded.dropped), *refusals],
        tuple(placed for decoded in taken for placed in decoded.adt),
        tuple(placed for decoded in taken for placed in decoded.at_beds),
    )
