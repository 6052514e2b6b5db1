"""What the readers of one message's parts share."""

from msgspec import Struct

from ardswatch.streams.formats.hl7.timestamps import Clock
from ardswatch.streams.formats.outcome import Dropped, Unusable


class Context(Struct, gc=False):
    clock: Clock
    header_time: str  # MSH-7
    sent_ms: int | None  # MSH-7 or, where that is unusable, a live message's arrival
    limit_ms: int  # the latest time that can be believed
    dropped: list[Dropped]

    def time_ms(self, text: str) -> int:
        time_ms = self.clock.read(text, self.sent_ms)
        if time_ms > self.limit_ms:
            raise Unusable("future_time")
        return time_ms

    def first_time_ms(self, *texts: str) -> int:
        """The first that has a time of day. A time that is there and unusable is never replaced by the next."""
        return self.time_ms(next((text for text in texts if has_time_of_day(text)), self.header_time))


def has_time_of_day(text: str) -> bool:
    """
    >>> [has_time_of_day(text) for text in ("2026031008", "20260310-0500", '""', "10/03/2026")]
    [True, False, False, True]
    """
    text = text.partition("^")[0].strip()
    return text not in ("", '""') and not (text[:8].isdigit() and text[8:9] in ("", "+", "-"))
