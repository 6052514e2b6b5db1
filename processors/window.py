"""A patient's last 96 hours in event time. Values may come late, twice or out of order.

    horizon                       fine_since                     clock
       |---- one bucket an hour -------|---- five-minute slots ----|
              about 78 h                          24 h

Six hours beyond the 96 are kept so that the oldest gas still finds its FiO2 and PEEP.
"""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from itertools import compress, groupby

import msgspec

from ardswatch.processors.events import CORRECTED, RETRACTED, Reading
from ardswatch.processors.thinning import SOURCE_BITS, STATUS_SHIFT, Row, thin
from ardswatch.processors.times import HOUR_MS, MINUTE_MS, NEVER_MS
from ardswatch.processors.variables import CADENCES, VARIABLES, Cadence
from ardswatch.processors.voided import UNNAMED, Voided

SLOT_MS = 5 * MINUTE_MS
WINDOW_MS = 96 * HOUR_MS
PAIRING_MS = 6 * HOUR_MS
_FINE_MS = 24 * HOUR_MS
_TIDY_EVERY_MS = 3 * HOUR_MS

_SIGNAL, _SETTING = Cadence.SIGNAL, Cadence.SETTING
_encode_hour = msgspec.msgpack.Encoder().encode
_decode_hour = msgspec.msgpack.Decoder(list[tuple[int, bytes, bytes, bytes]]).decode


class Window:
    """Three parallel arrays for each variable, in time order. A tag holds a row's status and source rank.

    A `reader` has yet to read the rows up to `read_until_ms`. It is called before anything but a newer row is written.
    """

    __slots__ = (
        "_crowded",
        "_oldest_ms",
        "changed_hours",
        "fine_since_ms",
        "horizon_ms",
        "read_until_ms",
        "reader",
        "tags",
        "times",
        "values",
        "voided",
    )

    def __init__(self) -> None:
        self.times = [array("q") for _ in VARIABLES]
        self.values = [array("d") for _ in VARIABLES]
        self.tags = [bytearray() for _ in VARIABLES]
        self.voided = Voided()
        self.horizon_ms = self.fine_since_ms = NEVER_MS
        self.changed_hours: set[int] = set()
        self.reader: Callable[[], None] | None = None
        self.read_until_ms = NEVER_MS
        self._crowded: set[int] = set()  # the variables that may have two rows in one hour
        self._oldest_ms = NEVER_MS  # no row is older

    @property
    def whole_since_ms(self) -> int:
        """From this time on, a value still has the settings before it."""
        return self.fine_since_ms + _FINE_MS - WINDOW_MS

    @property
    def next_tidy_ms(self) -> int:
        return self.fine_since_ms + _FINE_MS + _TIDY_EVERY_MS

    def add(self, time_ms: int, variable: int, value: float, status: int, source: int) -> bool:
        """File a signal, setting or result under its own time. True if the window changed."""
        if time_ms < self.horizon_ms:
            return False
        if status == RETRACTED:
            return self._retract(time_ms, variable, value)
        if self.voided.versions and self.voided.blocks(variable, time_ms, value, status):
            return False
        times, values, tags = self.times[variable], self.values[variable], self.tags[variable]
        tag = status << STATUS_SHIFT | source
        last_ms, hour = times[-1] if times else NEVER_MS, time_ms // HOUR_MS
        if time_ms <= last_ms or time_ms < self.fine_since_ms or time_ms <= self.read_until_ms:
            return self._insert(variable, (time_ms, value, tag))
        # The rest is what `_insert` would do with values that come in order, only faster.
        if last_ms // HOUR_MS == hour:
            if last_ms >= (slot_ms := time_ms - time_ms % SLOT_MS):
                cadence = CADENCES[variable]
                repeats = cadence is _SETTING and len(times) > 1 and times[-2] >= slot_ms
                if tag != tags[-1] or not (cadence is _SIGNAL or (repeats and values[-2] == values[-1] == value)):
                    return self._insert(variable, (time_ms, value, tag))
                if last_ms <= self.read_until_ms:
                    self.release()
                times[-1] = time_ms
                values[-1] = value
                self.changed_hours.add(hour)
                return True
            self._crowded.add(variable)
        times.append(time_ms)
        values.append(value)
        tags.append(tag)
        self.changed_hours.add(hour)
        return True

    def release(self) -> None:
        """Let the reader read now."""
        reader, self.reader, self.read_until_ms = self.reader, None, NEVER_MS
        if reader:
            reader()

    def latest(self, variable: int, time_ms: int, max_age_ms: int) -> tuple[int, float] | None:
        """The (time, value) in force at a time. The oldest allowed age is within the limit."""
        times, tags = self.times[variable], self.tags[variable]
        at = bisect_right(times, time_ms) - 1
        if at < 0 or time_ms - times[at] > max_age_ms:
            return None
        # A slot that has just begun may so far have heard only from the less preferred device.
        oldest_ms = max(times[at] - SLOT_MS, time_ms - max_age_ms)
        if tags[at] & SOURCE_BITS and CADENCES[variable] is _SETTING:
            at = min(range(at, bisect_left(times, oldest_ms) - 1, -1), key=lambda row: tags[row] & SOURCE_BITS)
        return times[at], self.values[variable][at]

    def between(self, variable: int, first_ms: int, last_ms: int) -> list[tuple[int, float]]:
        """The (time, value) pairs of a span, both ends included."""
        times = self.times[variable]
        start, stop = bisect_left(times, first_ms), bisect_right(times, last_ms)
        return list(zip(times[start:stop], self.values[variable][start:stop], strict=True))

    def readings(self) -> Iterator[Reading]:
        """All that the window holds and has withdrawn, to be added to another."""
        for (variable, time_ms), versions in self.voided.versions.items():
            if not self.between(variable, time_ms, time_ms):
                yield from ((time_ms, variable, value, RETRACTED, 0) for value, _ in versions if value != UNNAMED)
        for variable, times in enumerate(self.times):
            for time_ms, value, tag in self._rows(variable, 0, len(times)):
                yield time_ms, variable, value, tag >> STATUS_SHIFT, tag & SOURCE_BITS

    def tidy(self, clock_ms: int) -> None:
        """Drop and thin what has aged, once the clock reaches `next_tidy_ms`. The bounds depend on the clock alone."""
        aged_since_ms = self.fine_since_ms
        self.fine_since_ms = fine_since_ms = clock_ms - clock_ms % _TIDY_EVERY_MS - _FINE_MS
        self.drop_before(self.whole_since_ms - PAIRING_MS)
        for variable in self._crowded:
            times = self.times[variable]
            if len(times) > 1 and times[1] < fine_since_ms and times[-1] >= aged_since_ms:
                self._coarsen(variable, bisect_left(times, aged_since_ms), bisect_left(times, fine_since_ms))

    def drop_before(self, time_ms: int) -> None:
        self.horizon_ms = max(self.horizon_ms, time_ms)
        if self.voided.versions:
            self.voided.drop_before(time_ms)
        if self._oldest_ms < time_ms:
            self._oldest_ms = self.fine_since_ms  # only `_insert` adds an older row
            for variable, times in compress(enumerate(self.times), self.times):
                self._oldest_ms = min(self._oldest_ms, times[0])
                if times[0] < time_ms:
                    self._replace(variable, 0, bisect_left(times, time_ms), [])

    def pack_hour(self, hour: int) -> bytes | None:
        """One hour since the epoch as bytes, or None if it is empty."""
        series = []
        for variable, times in enumerate(self.times):
            if times:
                span = slice(bisect_left(times, hour * HOUR_MS), bisect_left(times, (hour + 1) * HOUR_MS))
                if tags := self.tags[variable][span]:
                    series.append((variable, times[span].tobytes(), self.values[variable][span].tobytes(), tags))
        return _encode_hour(series) if series else None

    def unpack_hour(self, packed: bytes) -> None:
        """Take back an hour from `pack_hour`. Hours must come oldest first."""
        for variable, times, values, tags in _decode_hour(packed):
            self.times[variable].frombytes(times)
            self.values[variable].frombytes(values)
            self.tags[variable].extend(tags)
            self._crowded.add(variable)

    def _insert(self, variable: int, new: Row) -> bool:
        time_ms, value, tag = new
        times, cadence = self.times[variable], CADENCES[variable]
        coarse = time_ms < self.fine_since_ms
        width_ms = HOUR_MS if coarse else SLOT_MS
        bucket_ms = time_ms - time_ms % width_ms
        start, stop = bisect_left(times, bucket_ms), bisect_left(times, bucket_ms + width_ms)
        rows = self._rows(variable, start, stop)
        others = [row for row in rows if row[0] != time_ms]
        if len(others) < len(rows):
            _, old_value, old_tag = next(row for row in rows if row[0] == time_ms)
            status, old_status = tag >> STATUS_SHIFT, old_tag >> STATUS_SHIFT
            standing, old_standing = (-(tag & SOURCE_BITS), status), (-(old_tag & SOURCE_BITS), old_status)
            if standing < old_standing:
                return False
            if standing[0] == old_standing[0] and value != old_value:
                if cadence is not _SIGNAL or status == CORRECTED:
                    self.voided.add(variable, time_ms, old_value, old_status)
                elif status == old_status and value < old_value:
                    return False  # two probes at one instant: any rule will do that ignores their order
        kept = thin(sorted([*others, new]), cadence, coarse)
        if kept == rows or new not in kept:
            return False
        self._replace(variable, start, stop, kept)
        self._crowded.add(variable)
        self._oldest_ms = min(self._oldest_ms, time_ms)
        return True

    def _retract(self, time_ms: int, variable: int, value: float) -> bool:
        named = UNNAMED if math.isnan(value) else value
        if self.voided.has(variable, time_ms, named):
            return False
        self.voided.add(variable, time_ms, named, RETRACTED)
        times = self.times[variable]
        at = bisect_left(times, time_ms)
        if at == len(times) or times[at] != time_ms:
            return False
        self.voided.add(variable, time_ms, self.values[variable][at], self.tags[variable][at] >> STATUS_SHIFT)
        self._replace(variable, at, at + 1, [])
        return True

    def _coarsen(self, variable: int, start: int, stop: int) -> None:
        previous_hour = None
        for time_ms in self.times[variable][start:stop]:
            if (hour := time_ms // HOUR_MS) == previous_hour:
                break
            previous_hour = hour
        else:
            return  # no hour has two rows
        hours = groupby(self._rows(variable, start, stop), key=lambda row: row[0] // HOUR_MS)
        kept = [row for _, rows in hours for row in thin(list(rows), CADENCES[variable], coarse=True)]
        self._replace(variable, start, stop, kept)

    def _rows(self, variable: int, start: int, stop: int) -> list[Row]:
        span = slice(start, stop)
        return list(
            zip(self.times[variable][span], self.values[variable][span], self.tags[variable][span], strict=True)
        )

    def _replace(self, variable: int, start: int, stop: int, rows: list[Row]) -> None:
        self.release()
        times = array("q", [row[0] for row in rows])
        self.changed_hours.update([time_ms // HOUR_MS for time_ms in self.times[variable][start:stop] + times])
        self.times[variable][start:stop] = times
        self.values[variable][start:stop] = array("d", [row[1] for row in rows])
        self.tags[variable][start:stop] = [row[2] for row in rows]
