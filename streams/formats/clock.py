"""Turn a feed's timestamps into instants, never guessing a zone."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Final
from zoneinfo import ZoneInfo

from ardswatch.processors.times import MINUTE_MS, to_ms
from ardswatch.streams.formats.outcome import Unusable
from ardswatch.streams.formats.profiles import Profile

NO_LIMIT_MS: Final = 2**62
_CLOCK_SLACK_MS = 5 * MINUTE_MS
_YEARS = range(1800, 9000)  # outside are senders' marks for "never"
_TIME_OF_DAY = re.compile(r"\d[Tt ]\d")


def zone_of(profile: Profile) -> ZoneInfo | None:
    return ZoneInfo(profile.time_zone) if profile.time_zone else None


def is_live(profile: Profile, received_ms: int) -> bool:
    """Files have no time of arrival, so are always replayed."""
    return received_ms != 0 and profile.mode == "live"


def latest_believable_ms(profile: Profile, received_ms: int) -> int:
    return received_ms + int(profile.max_ahead_minutes * MINUTE_MS) if is_live(profile, received_ms) else NO_LIMIT_MS


def instant_ms(moment: datetime, zone: tzinfo | None, sent_ms: int | None = None) -> int:
    """Of a local time that occurred twice, take the last occurrence before the message was sent.

    >>> twice, zone = datetime(2026, 11, 1, 1, 30), ZoneInfo("America/New_York")
    >>> first = to_ms(datetime(2026, 11, 1, 5, 30, tzinfo=UTC))
    >>> [(instant_ms(twice, zone, first + minutes * MINUTE_MS) - first) // MINUTE_MS for minutes in (2, 62)]
    [0, 60]
    """
    if moment.year not in _YEARS:
        raise Unusable("bad_time")
    if moment.tzinfo:
        return to_ms(moment)
    if zone is None:
        raise Unusable("no_time_zone")
    first, second = (to_ms(moment.replace(tzinfo=zone, fold=fold)) for fold in (0, 1))
    # In the hour that spring skips, `first` is what a clock that has not been put forward yet means.
    if second <= first:
        return first
    if sent_ms is None:
        raise Unusable("ambiguous_time")
    if sent_ms + _CLOCK_SLACK_MS < second:
        return first
    if sent_ms - second > second - first:  # both are long past
        raise Unusable("ambiguous_time")
    return second


def fixed_zone(offset: str) -> tzinfo:
    """
    >>> str(fixed_zone("-0330"))
    'UTC-03:30'
    """
    if offset == "Z":
        return UTC
    hours, minutes = int(offset[1:3]), int(offset[3:].lstrip(":") or 0)
    if hours > 14 or minutes > 59:
        raise ValueError("no such offset")
    return timezone(timedelta(hours=hours, minutes=minutes) * (-1 if offset[0] == "-" else 1))


def iso_ms(text: str, profile: Profile, received_ms: int) -> int:
    """An ISO 8601 date and time, from a message that arrived at `received_ms`."""
    try:
        if len(text) > 64 or not _TIME_OF_DAY.search(text):
            raise ValueError("only a date")
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise Unusable("bad_time") from None
    time_ms = instant_ms(moment, zone_of(profile), received_ms if is_live(profile, received_ms) else None)
    if time_ms > latest_believable_ms(profile, received_ms):
        raise Unusable("future_time")
    return time_ms
