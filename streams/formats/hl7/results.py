"""Read an order's OBX segments. Nearly all of the service's traffic passes through `ResultReader.read`."""

from functools import partial
from typing import Final

from msgspec import Struct

from ardswatch.processors.events import CORRECTED, FINAL, PRELIMINARY, RETRACTED, Reading
from ardswatch.processors.variables import BY_NAME, ID, Cadence
from ardswatch.streams.formats.cache import Cache
from ardswatch.streams.formats.codes import CHEST_REPORT, OXYGEN_DEVICE, SPECIMEN, VENT_MODE
from ardswatch.streams.formats.hl7.context import Context, has_time_of_day
from ardswatch.streams.formats.hl7.structure import Fields, Order
from ardswatch.streams.formats.hl7.syntax import at, parts, unescape
from ardswatch.streams.formats.mapping import Coding, Plan, make_plan
from ardswatch.streams.formats.outcome import Dropped, Unusable
from ardswatch.streams.formats.profiles import REPLAY, Profile
from ardswatch.streams.formats.specimens import SPECIMENS, UNKNOWN, specimen_of
from ardswatch.streams.formats.values import FROM_GAS_ORDER, FROM_REGISTRATION, NULL, VOIDING_FLAGS, read_values

STATUSES: Final = {
    **dict.fromkeys(("P", "R", "S"), PRELIMINARY),
    **dict.fromkeys(("", NULL, "F", "U", "V"), FINAL),
    **dict.fromkeys(("C", "A", "B"), CORRECTED),
    **dict.fromkeys(("D", "W"), RETRACTED),
}
"""OBX-11. Any other means that there is no result."""

REPEATED: Final = 1 << len(ID)
"""In a set of variables' bits: one of them may have come twice."""

_NUMERIC_TYPES = {"NM", "SN", "ST", "TX", "FT", ""}
_CODED_TYPES = {"CE", "CWE", "CNE", "ID", "IS"}
_PADDING = [""] * 15
_FIO2, _FIO2_AND_GAS = ID["fio2"], 1 << ID["fio2"] | 1 << ID["pao2"]
_NO_TIME = "|"  # no field can hold this
_MAX_DEPTH = 8
_LONGEST_KNOWN_VALUE = 80
_MOST_KNOWN_VALUES = 50_000

_RowKey = tuple[str, str, str, str, str, str]
_Values = tuple[int, list[tuple[int, float, int, int]]]
"""The variables' bits, and the readings without their time."""


class Row(Struct, frozen=True, gc=False):
    """What an OBX's type, code, sub-id, unit, flags and status decide, whatever its value."""

    plan: Plan
    type: str
    status: int
    dropped: Dropped | None  # no value is taken
    known: dict[str, _Values]  # by their text, since devices send the same few values again and again


def codings(field: str, charset: str) -> list[Coding]:
    found = parts(field.partition("~")[0], 6, charset)
    return [Coding(*found[:3]), Coding(*found[3:])]


class ResultReader:
    def __init__(self, profile: Profile, charset: str) -> None:
        self._profile = profile
        self._charset = charset
        self._plans = Cache(self._plan)
        self._rows = {specimen: Cache(partial(self._row, specimen)) for specimen in (UNKNOWN, *SPECIMENS)}
        self._known_values = 0
        self._specimens = Cache(self._specimen)

    def plans(self) -> list[Plan]:
        return list(self._plans.values())

    def read(
        self, order: Order, context: Context, readings: list[Reading], fallback_time: str, stated: str = ""
    ) -> int:
        """Add the order's readings, and return the bits of their variables.

        `fallback_time` is for results that neither have a time nor inherit one.
        """
        request, results = order.request, order.results
        specimen = request[15] + stated if len(request) > 15 else stated
        if order.specimens:
            specimen += "".join(f"^{at(spm, index)[:200]}" for spm in order.specimens for index in (4, 5, 8))
        rows = self._rows[self._specimens[specimen, request[4] if len(request) > 4 else ""]]
        if len(request) > 25 and request[25] == "X":  # the order was cancelled
            results = [row for row in results if STATUSES.get(at(row, 11)) == RETRACTED]
        if self._profile.prefer_sub_ids:
            results = sorted(results, key=self._preference)

        dropped = context.dropped
        first_reading, first_dropped = len(readings), len(dropped)
        times: _InheritedTimes | None = None
        time_text, time_ms, seen = _NO_TIME, 0, 0
        for fields in results:
            if len(fields) < 15:
                fields = fields + _PADDING
            row = rows[fields[2], fields[3], fields[4], fields[6], fields[8], fields[11]]
            text = fields[5]
            found = row.known.get(text)
            if found is None:
                if not text and row.status != RETRACTED:
                    continue
                if row.dropped is not None:
                    dropped.append(row.dropped)
                    continue
                if row.plan.target == SPECIMEN:
                    if stated:
                        continue
                    # It bears on the results before it too.
                    del readings[first_reading:], dropped[first_dropped:]
                    return self.read(order, context, readings, fallback_time, f"^{text}")
            try:
                bits, values = found or self._values(row, text)
                own_time = fields[14]
                if own_time != time_text:
                    if len(own_time) < 14:
                        times = times or _InheritedTimes(order, fallback_time, context.header_time)
                        own_time = (not own_time and times.of_all) or times.of(fields, row)
                    if own_time != time_text:
                        time_ms = context.time_ms(own_time)
                        time_text = own_time
            except Unusable as unusable:
                dropped.append(row.plan.dropped(unusable.cause, unusable.detail))
                continue
            for variable, value, status, rank in values:
                readings.append((time_ms, variable, value, status, rank))
            seen |= bits | REPEATED if seen & bits else bits

        # An FiO2 typed on a blood gas request is less reliable than the ventilator's.
        if seen & _FIO2_AND_GAS == _FIO2_AND_GAS and self._profile is not REPLAY:
            readings[first_reading:] = [_as_typed_on_request(reading) for reading in readings[first_reading:]]
        return seen

    def _values(self, row: Row, text: str) -> _Values:
        values = [
            reading[1:] for reading in read_values(self._profile, row.plan, self._texts(text, row), 0, row.status)
        ]
        found = sum(1 << value[0] for value in values), values
        if len(text) <= _LONGEST_KNOWN_VALUE:
            if self._known_values == _MOST_KNOWN_VALUES:
                self._known_values = 0
                for rows in self._rows.values():
                    rows.clear()
            self._known_values += 1
            row.known[text] = found
        return found

    def _texts(self, value: str, row: Row) -> list[str]:
        if row.type == "SN":
            return ["".join(parts(value, 4, self._charset)) if value.count("^") < 4 and _is_one_sn(value) else "?"]
        if row.plan.target in (OXYGEN_DEVICE, VENT_MODE) and "~" not in value:
            found = parts(value, 9, self._charset)
            return [found[index] for index in (0, 1, 3, 4, 8)]
        return [unescape(value.rstrip("^~"), self._charset)]

    def _preference(self, fields: Fields) -> int:
        sub_id, wanted = at(fields, 4) + ".", self._profile.prefer_sub_ids
        return next((place for place, start in enumerate(wanted) if sub_id.startswith(start + ".")), len(wanted))

    def _specimen(self, key: tuple[str, str]) -> str:
        stated, ordered = (
            [unescape(text, self._charset) for text in field.replace("&", "^").replace("~", "^").split("^")]
            for field in key
        )
        local = self._profile.specimens
        return specimen_of(stated, local) or specimen_of(ordered, local, is_order=True)

    def _plan(self, key: tuple[str, str, str]) -> Plan:
        code, unit, specimen = key
        # UCUM's "10^9/L" is often sent unescaped, and then looks like two components.
        units = [text for coding in codings(unit.replace("10^", "10*"), self._charset) for text in coding[:2]]
        return make_plan(self._profile, codings(code, self._charset), units, specimen)

    def _row(self, specimen: str, key: _RowKey) -> Row:
        type, code, sub_id, unit, flags, letter = key
        plan, type = self._plans[code, unit, specimen], type.strip().upper()
        if self._profile is REPLAY and sub_id.isdecimal() and len(sub_id) < 3 and int(sub_id) <= FROM_REGISTRATION:
            plan = Plan(plan.code, plan.name, plan.unit, plan.target, int(sub_id), plan.convert, plan.fault)
        status = STATUSES.get(letter.partition("^")[0].strip().upper())
        is_text = plan.target in (OXYGEN_DEVICE, VENT_MODE, SPECIMEN)
        cause = ""
        if plan.fault and not (plan.fault == "unknown_unit" and status == RETRACTED):
            cause = plan.fault
        elif plan.target == CHEST_REPORT:
            cause = "not_used"
        elif status is None:
            cause = "no_value"
        elif status != RETRACTED and VOIDING_FLAGS & {
            flag.partition("^")[0].strip() for flag in flags.upper().split("~")
        }:
            cause = "flagged"
        elif type not in _NUMERIC_TYPES and not (is_text and type in _CODED_TYPES):
            cause = "not_a_number"
        if cause == "unmapped_code" and type not in _NUMERIC_TYPES | _CODED_TYPES:
            cause = "not_used"
        # A monitor's every message has some of its maker's own codes, and must not become a dead letter for that.
        elif cause == "unmapped_code" and sub_id.count(".") >= 2:
            cause = "unmapped_device_code"
        return Row(plan, type, FINAL if status is None else status, plan.dropped(cause) if cause else None, {})


def _is_one_sn(value: str) -> bool:
    """A structured numeric is comparator^number^separator^number. Two numbers must not run together."""
    comparator, _, separator, second = parts(value, 4)
    return "^" not in value or (not comparator[-1:].isdigit() and (separator == "/" or not (separator or second)))


def _as_typed_on_request(reading: Reading) -> Reading:
    time_ms, variable, value, status, rank = reading
    return (time_ms, variable, value, status, max(rank, FROM_GAS_ORDER)) if variable == _FIO2 and rank else reading


class _InheritedTimes:
    """Times for results that have none: that of the device or channel above them in OBX-4, else the order's."""

    def __init__(self, order: Order, fallback: str, header_time: str) -> None:
        self._of_order = at(order.request, 7)[:64]
        if not self._of_order[:10].isdigit() or len(self._of_order) < 10:
            stated = [self._of_order, *(at(spm, 17)[:64] for spm in order.specimens)]
            dates = [text for text in stated if text.strip() not in ("", NULL)]
            # An order that gives only its date may be days older than the message.
            is_same_day = not dates or dates[0][:8] == fallback[:8]
            self._of_order = next(filter(has_time_of_day, stated), fallback if is_same_day else "")
        self._of_message = header_time
        self._of_devices = {
            _path(fields[4]): fields[14][:64]
            for fields in order.results
            if len(fields) > 14 and not fields[2] and not fields[5] and has_time_of_day(fields[14])
        }
        self.of_all = "" if self._of_devices else self._of_order

    def of(self, fields: Fields, row: Row) -> str:
        own = fields[14]
        if own and has_time_of_day(own):
            return own
        inherited = self._of_order
        if self._of_devices:
            path = _path(fields[4])
            above = (self._of_devices.get(path[:depth]) for depth in range(len(path) - 1, 0, -1))
            inherited = next(filter(None, above), inherited)
        if inherited and (not own or own.strip() in ("", NULL) or own[:8] == inherited[:8]):
            return inherited
        is_fact = row.plan.target in BY_NAME and BY_NAME[row.plan.target].cadence is Cadence.FACT
        return self._of_message if is_fact else ""


def _path(sub_id: str) -> tuple[str, ...]:
    """
    >>> _path("1.2.0.0"), _path("1.0.1")
    (('1', '2'), ('1', '0', '1'))
    """
    steps = sub_id.split(".", _MAX_DEPTH)
    while steps and steps[-1] == "0":
        steps.pop()
    return tuple(steps)
