"""HL7's timestamps, at the cost of two dictionary look-ups for all but the first of each hour."""

import re
from datetime import datetime, timedelta, tzinfo
from functools import lru_cache

from ardswatch.processors.times import HOUR_MS, SECOND_MS, to_datetime
from ardswatch.streams.formats.cache import Cache
from ardswatch.streams.formats.clock import fixed_zone, instant_ms, zone_of
from ardswatch.streams.formats.outcome import Unusable
from ardswatch.streams.formats.profiles import Profile

_TIMESTAMP = re.compile(
    r"(\d{4})(\d\d)(\d\d)(\d\d)(?:(\d\d)(?:(\d\d)(?:[.,](\d{1,9}))?)?)? ?(Z|[-+]\d\d(?::?\d\d)?)?", re.ASCII
)
_MS_PAST_THE_HOUR = {f"{second // 60:02}{second % 60:02}": second * SECOND_MS for second in range(3600)}


def _moment(text: str) -> datetime:
    try:
        if not (found := _TIMESTAMP.fullmatch(text.partition("^")[0].strip())):
            raise ValueError("not a timestamp")
        *numbers, fraction, offset = found.groups("")
        year, month, day, hour, minute, second = (int(number or 0) for number in numbers)
        # Some senders end the day at 2400.
        days = int((hour, minute, second) == (24, 0, 0))
        microsecond = int(fraction[:3].ljust(3, "0")) * 1000
        zone = fixed_zone(offset) if offset else None
        return datetime(year, month, day, 0 if days else hour, minute, second, microsecond, zone) + timedelta(days)
    except (ValueError, OverflowError):
        raise Unusable("bad_time") from None


class Clock:
    """Reads timestamps, taking those with no offset to be in `zone`.

    >>> Clock(None).read("19700101010203.25+0100", None), Clock(fixed_zone("-0100")).read("197001010000", None)
    (123250, 3600000)
    """

    def __init__(self, zone: tzinfo | None) -> None:
        self._zone = zone
        self._hours = Cache(self._start_of_hour)

    def read(self, text: str, sent_ms: int | None) -> int:
        past_ms = _MS_PAST_THE_HOUR.get(text[10:14])
        if past_ms is not None and (hour_ms := self._hours[text[:10] + text[14:]]) is not None:
            return hour_ms + past_ms
        return instant_ms(_moment(text), self._zone, sent_ms)

    def _start_of_hour(self, hour_and_rest: str) -> int | None:
        """None where the hour is not an ordinary one."""
        hour, rest = hour_and_rest[:10], hour_and_rest[10:]
        try:
            start, end = (instant_ms(_moment(hour + past + rest), self._zone) for past in ("0000", "5959"))
        except Unusable:
            return None
        return start if end - start == HOUR_MS - SECOND_MS else None


@lru_cache(maxsize=64)
def _clock(zone: tzinfo | None) -> Clock:
    return Clock(zone)


class MessageClocks:
    """Finds the clock for each message of a feed.

    MSH-7's offset holds for the times that have none. Where it is the offset of the profile's zone, the zone is used
    instead, since that stays right for a value from before the clocks changed.
    """

    def __init__(self, profile: Profile) -> None:
        self._zone = zone_of(profile)
        self._ignore_header = profile.ignore_header_zone
        self._by_hour = Cache(self._choose)

    def _choose(self, header_time: str) -> Clock:
        try:
            sent = _moment(header_time)
            if sent.tzinfo is None or self._ignore_header:
                return _clock(self._zone)
            agrees = self._zone is not None and sent.astimezone(self._zone).utcoffset() == sent.utcoffset()
        except (Unusable, OverflowError):
            return _clock(self._zone)
        return _clock(self._zone if agrees else sent.tzinfo)

    def of(self, header_time: str) -> Clock:
        is_full = header_time[10:14] in _MS_PAST_THE_HOUR
        return self._by_hour[f"{header_time[:10]}0000{header_time[14:]}" if is_full else header_time]


@lru_cache(maxsize=4096)
def format_timestamp(time_ms: int) -> str:
    """
    >>> format_timestamp(123_250), format_timestamp(0)
    ('19700101000203.250+0000', '19700101000000+0000')
    """
    fraction = f".{time_ms % SECOND_MS:03}" if time_ms % SECOND_MS else ""
    return f"{to_datetime(time_ms):%Y%m%d%H%M%S}{fraction}+0000"
