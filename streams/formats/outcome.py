"""What decoding a message comes to: events, values that were dropped, or a refusal."""

from typing import Final, NamedTuple

from msgspec import Struct

from ardswatch.processors.errors import InputError
from ardswatch.processors.events import Event

MAX_MESSAGE_BYTES: Final = 8 * 2**20
"""Room for a report with its PDF attached."""


class Cause(NamedTuple):
    recoverable: bool  # the message may hold a wanted value that is missing now, so it is worth a dead letter
    meaning: str


CAUSES: Final = {
    "too_large": Cause(False, f"a message may be {MAX_MESSAGE_BYTES // 2**20} MiB at most"),
    "no_header": Cause(True, "it is neither HL7 v2, which begins with MSH, nor JSON"),
    "malformed": Cause(True, "it does not follow its format"),
    "unknown_charset": Cause(True, "the character set is unknown or wrong: set charset in the feed's profile"),
    "no_patient": Cause(True, "there is no patient identifier: see identifier_field and bed_lookup in the profile"),
    "empty_bed": Cause(True, "no ADT message has put one patient in this bed at this time"),
    "no_time_zone": Cause(True, "a time has no zone: set time_zone in the feed's profile"),
    "future_time": Cause(True, "a time lies ahead of the message's arrival: check the sender's clock and zone"),
    "ambiguous_time": Cause(True, "the local time occurred twice, as the clocks went back"),
    "bad_time": Cause(False, "the time is missing, malformed or only a date"),
    "unmapped_code": Cause(True, "the local code is not in the profile's codes"),
    "conflicting_codes": Cause(True, "the codes name different things: say which is meant in the profile's codes"),
    "unknown_unit": Cause(True, "the unit is unknown or does not fit: translate it in the profile's unit_names"),
    "missing_unit": Cause(True, "there is no unit, and the value's size does not settle it: see the profile's units"),
    "unknown_specimen": Cause(True, "nothing says that the blood is arterial: see the profile's specimens"),
    "unknown_support": Cause(True, "the device or mode is not known: add it to the profile's support"),
    "unmapped_device_code": Cause(False, "the code is the device maker's own, and not in the profile's codes"),
    "other_specimen": Cause(False, "the specimen is not arterial, or is not blood"),
    "not_used": Cause(False, "it is not one of the things that ardswatch uses"),
    "irrelevant_message": Cause(False, "this kind of message holds nothing that ardswatch uses"),
    "no_value": Cause(False, "there is no result"),
    "flagged": Cause(False, "the sender marked it as invalid, questionable or a demonstration"),
    "not_a_number": Cause(False, "the value is not one number"),
    "implausible": Cause(False, "no living patient has this value"),
    "second_source": Cause(False, "the message has a preferred value for the same variable and time"),
}
"""Every cause of a drop or a refusal. The names are metric labels."""


class Refused(InputError):
    """Nothing is taken from the message. `cause` is one of CAUSES, and the text holds no patient data."""

    def __init__(self, cause: str, detail: str = "", feed: str = "default") -> None:
        super().__init__(f"{cause}: {CAUSES[cause].meaning}" + (f" ({detail})" if detail else ""))
        self.cause = cause
        self.detail = detail
        self.feed = feed


class Unusable(Exception):
    """One value cannot be used. Its neighbours are not affected."""

    def __init__(self, cause: str, detail: str = "") -> None:
        self.cause = cause
        self.detail = detail


class Dropped(Struct, frozen=True, gc=False):
    """A value that was left out. All but `cause` is the sender's own text, so keep it out of logs and metrics."""

    cause: str
    code: str = ""
    name: str = ""
    detail: str = ""  # the unit, device text or message type at fault

    @property
    def recoverable(self) -> bool:
        return CAUSES[self.cause].recoverable


class Placed(Struct, frozen=True, gc=False):
    """An event, and the facility that its location lies in, since two hospitals may name their beds alike."""

    event: Event
    facility: str
    is_update: bool = False  # it restates a visit, and tells of no arrival


class Decoded(Struct, gc=False):
    """`adt` and `at_beds` are for `BedMap.apply`, which adds to `events` and `dropped`."""

    feed: str
    events: list[Event]
    dropped: list[Dropped]
    adt: tuple[Placed, ...] = ()  # those of `events` that say who lies where
    at_beds: tuple[Placed, ...] = ()  # values that name a bed and no patient

    @property
    def dead_letter_cause(self) -> str | None:
        """Why the message should be kept, to be sent again once its profile is fixed."""
        for dropped in self.dropped:
            if CAUSES[dropped.cause].recoverable:
                return dropped.cause
        return None


_FAULTS_OF_A_WHOLE_MESSAGE = (
    "no_patient",
    "no_time_zone",
    "future_time",
    "ambiguous_time",
    "unknown_charset",
    "malformed",
)


def unless_hopeless(decoded: Decoded) -> Decoded:
    """Refuse a message that gave nothing for want of a patient or a clock. Bad values alone refuse nothing."""
    if not decoded.events and not decoded.at_beds:
        for dropped in decoded.dropped:
            if dropped.cause in _FAULTS_OF_A_WHOLE_MESSAGE:
                raise Refused(dropped.cause, dropped.detail, decoded.feed)
    return decoded
