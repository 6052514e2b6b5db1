"""Times are whole milliseconds since the Unix epoch, in UTC."""

from datetime import UTC, datetime, timedelta

SECOND_MS = 1000
MINUTE_MS = 60 * SECOND_MS
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
NEVER_MS = -(2**62)
"""Earlier than any real time."""
FOREVER_MS = 2**62
"""Later than any real time."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def to_datetime(time_ms: int) -> datetime:
    return _EPOCH + _MILLISECOND * time_ms


def to_ms(moment: datetime) -> int:
    """
    >>> to_ms(to_datetime(1_577_836_800_123))
    1577836800123
    """
    return (moment - _EPOCH) // _MILLISECOND
