"""Fill in assessments' newest values and features, many at a time.

A call into compiled code costs more than the features of one instant. While a window only grows at its newer end, an
earlier instant's rows are those up to its clock, so one copy of the window serves all the instants since the last.
"""

from functools import partial
from itertools import chain

import numpy as np

from ardswatch.processors.assessment import Assessment
from ardswatch.processors.features.latest import newest
from ardswatch.processors.features.view import Features, FeatureSet
from ardswatch.processors.times import HOUR_MS, NEVER_MS
from ardswatch.processors.window import Window

_MOST_ROWS = 30_000  # of all copies together, so that they stay in the processor's cache

_Instant = tuple[Assessment, tuple[float, ...]]
"""An assessment, and the patient's build at its time."""


class Describer:
    """Assessments go in as they are made, and come out whole, in the same order."""

    def __init__(self, features: FeatureSet | None) -> None:
        self._features = features
        self._made: list[Assessment] = []
        self._uncopied: dict[Window, list[_Instant]] = {}
        self._copied: list[list[_Instant]] = []
        self._times, self._values, self._counts = bytearray(), bytearray(), list[int]()

    def add(self, assessment: Assessment, window: Window, build: tuple[float, ...]) -> None:
        self._made.append(assessment)
        if window.reader is None:
            window.reader, self._uncopied[window] = partial(self._copy, window), []
        self._uncopied[window].append((assessment, build))
        if assessment.clock_ms > window.read_until_ms:
            window.read_until_ms = assessment.clock_ms

    def finish(self) -> None:
        """Fill in all that were added."""
        for window in list(self._uncopied):
            window.release()
        self._describe_copies()

    def drain(self) -> list[Assessment]:
        self.finish()
        made, self._made = self._made, []
        return made

    def _copy(self, window: Window) -> None:
        self._copied.append(self._uncopied.pop(window))
        self._times += b"".join(filter(None, window.times))
        self._values += b"".join(filter(None, window.values))
        self._counts += map(len, window.tags)
        if len(self._times) > 8 * _MOST_ROWS:
            self._describe_copies()

    def _describe_copies(self) -> None:
        if not self._copied:
            return
        times, values = np.frombuffer(self._times, np.int64), np.frombuffer(self._values, np.float64)
        counts = np.array(self._counts, np.int64).reshape(len(self._copied), -1)
        instants_of_copy = np.array([len(instants) for instants in self._copied], np.int64)
        assessments, builds = zip(*chain.from_iterable(self._copied), strict=True)
        self._copied, self._times, self._values, self._counts = [], bytearray(), bytearray(), []

        clocks_ms = np.array([each.clock_ms for each in assessments], np.float64).astype(np.int64)  # cannot raise
        build_rows = np.fromiter(chain.from_iterable(builds), np.float64).reshape(len(builds), -1)
        spans, latest, newest_ms = newest(times, values, counts, instants_of_copy, clocks_ms, build_rows)
        feature_rows = [b""] * len(assessments)
        if self._features:
            hours_in_unit = (clocks_ms - np.array([each.admitted_ms for each in assessments], np.float64)) / HOUR_MS
            feature_rows = _as_bytes(self._features.kernel(times, values, spans, latest, clocks_ms, hours_in_unit))
        newest_rows = zip(*np.where(newest_ms == NEVER_MS, None, newest_ms).T.tolist(), strict=True)  # type: ignore[call-overload]
        for assessment, times_ms, latest_row, feature_row in zip(
            assessments, newest_rows, _as_bytes(latest), feature_rows, strict=True
        ):
            assessment.newest_ms, assessment.latest = times_ms, latest_row
            if assessment.status == "ok":
                assessment.features = feature_row


def _as_bytes(rows: Features) -> list[bytes]:
    whole_rows: list[bytes] = rows.reshape(len(rows), -1).view(f"V{rows[0].nbytes}").ravel().tolist()
    return whole_rows
