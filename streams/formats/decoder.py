"""Any inbound message to events."""

from collections.abc import Callable

from ardswatch.processors.events import Location, patient_key
from ardswatch.streams.formats.hl7.reader import Hl7Reader
from ardswatch.streams.formats.hl7.syntax import BOM, is_one_bare_message, split_messages
from ardswatch.streams.formats.mapping import Plan
from ardswatch.streams.formats.outcome import MAX_MESSAGE_BYTES, Decoded, Dropped, Refused
from ardswatch.streams.formats.profiles import Profile, Profiles

__all__ = ["Decoded", "Decoder", "Dropped", "Profiles", "Refused", "is_json", "routing_key"]


def is_json(raw: bytes) -> bool:
    return raw[:4096].removeprefix(BOM).lstrip()[:1] in (b"{", b"[")


def routing_key(decoded: Decoded) -> str:
    """The key that keeps a raw message in order with the others about its patient or its bed."""
    for event in decoded.events:
        return patient_key(event.patient, event.authority)
    for placed in decoded.at_beds:
        return next(f"bed:{one.unit}:{one.bed}" for one in placed.event.notices if isinstance(one, Location))
    return ""


class Decoder:
    r"""Does no I/O, and what it gives for a message never depends on earlier ones.

    >>> message = b"MSH|^~\\&|||||202603100817-0500||ORU^R01|1|P|2.6\rPID|||7\rOBX||NM|8310-5^^LN||101.3|[degF]"
    >>> Decoder().decode(message, received_ms=0).events[0].readings
    [(1773148620000, 6, 38.5, 1, 1)]
    """

    def __init__(self, profiles: Profiles | None = None) -> None:
        self.profiles = profiles or Profiles()
        self._hl7 = Hl7Reader(self.profiles)

    def decode(self, raw: bytes, received_ms: int) -> Decoded:
        """HL7 v2 (one message or a batch), FHIR, or rows of an event table as JSON. Raises only `Refused`.

        With a `received_ms` of 0, as for files, every feed is taken as replayed.
        """
        if len(raw) > MAX_MESSAGE_BYTES:
            raise Refused("too_large")
        if is_one_bare_message(raw):
            return self._hl7.read(raw, received_ms)
        return _joined(
            [_attempt(self._hl7.read, message, received_ms) for message in split_messages(raw)]
            if raw.strip()
            else [Refused("no_header")]
        )

    def hl7_profile(self, msh: list[str]) -> Profile:
        """The profile for a message with these MSH fields, even one that is refused."""
        return self._hl7.senders[msh[2], msh[3]][0]

    def plans(self) -> list[tuple[str, Plan]]:
        """What has lately been made of each feed's codes and units."""
        return self._hl7.plans()


def _attempt(read: Callable[[bytes, int], Decoded], raw: bytes, received_ms: int) -> Decoded | Refused:
    try:
        return read(raw, received_ms)
    except Refused as refused:
        return refused


def _joined(outcomes: list[Decoded | Refused]) -> Decoded:
    """One refused message of a batch does not cost the others."""
    taken = [outcome for outcome in outcomes if isinstance(outcome, Decoded)]
    refusals = [outcome for outcome in outcomes if isinstance(outcome, Refused)]
    if refusals and not taken:
        raise refusals[0]
    return Decoded(
        taken[0].feed if taken else "default",
        [event for decoded in taken for event in decoded.events],
        [*(one for decoded in taken for one in decoded.dropped), *(Dropped(one.cause) for one in refusals)],
        tuple(placed for decoded in taken for placed in decoded.adt),
        tuple(placed for decoded in taken for placed in decoded.at_beds),
    )
