"""The geometry of a case's timeline. The template draws it."""

from itertools import groupby
from typing import NamedTuple

from ardswatch.processors.cohort.review import Review
from ardswatch.processors.times import HOUR_MS

LEFT, RIGHT = 96, 1000
_TOP, _BOTTOM = 16, 106
_HIGHEST_RATIO = 450
_MOST_TICKS = 10
_TICK_HOURS = (1, 2, 3, 6, 12, 24, 48, 96, 168, 336, 720)
_PROTECTIVE = {True: "within", False: "beyond", None: "unjudged"}


class Timeline(NamedTuple):
    """Paths are SVG path data, by CSS class."""

    ticks: list[tuple[float, str]]
    paths: dict[str, str]
    onset_x: float | None
    detected_x: float | None


def ratio_y(value: float) -> int:
    """
    >>> ratio_y(0), ratio_y(300), ratio_y(900)
    (106, 46, 16)
    """
    return round(_BOTTOM - (_BOTTOM - _TOP) * min(value, _HIGHEST_RATIO) / _HIGHEST_RATIO)


def timeline(review: Review, study_states: list[str]) -> Timeline:
    log = review.log
    span_ms = max(log.end_ms - log.start_ms, HOUR_MS)

    def x(time_ms: int) -> float:
        return round(LEFT + (RIGHT - LEFT) * min(max((time_ms - log.start_ms) / span_ms, 0), 1))

    marks: list[tuple[str, str]] = []
    for verdict in log.verdicts:
        marks.append(
            (f"{verdict.ratio} {verdict.severity or 'clear'}", f"M{x(verdict.time_ms)} {ratio_y(verdict.value)}h0")
        )
    marks += [
        ("warning", f"M{x(start_ms)} 122H{max(x(end_ms), x(start_ms) + 2)}") for start_ms, end_ms in review.warnings_ms
    ]
    runs = groupby(enumerate(review.protective_hours), lambda hour: (hour[1][0] - hour[0] * HOUR_MS, hour[1][1]))
    for (_, protective), run in runs:
        hours_ms = [hour_ms for _, (hour_ms, _) in run]
        marks.append((f"breaths {_PROTECTIVE[protective]}", f"M{x(hours_ms[0])} 138H{x(hours_ms[-1] + HOUR_MS)}"))
    marks += [
        (f"study {state}", f"M{x(study.time_ms)} 148l6 6l-6 6l-6-6z")
        for study, state in zip(log.studies, study_states, strict=True)
    ]
    paths = {
        name: "".join(path for _, path in group) for name, group in groupby(sorted(set(marks)), lambda mark: mark[0])
    }

    span_hours = span_ms // HOUR_MS
    step = next((hours for hours in _TICK_HOURS if span_hours <= hours * _MOST_TICKS), span_hours // 240 * 24)
    ticks = [
        (x(log.start_ms + hour * HOUR_MS), f"{hour} h" if step < 24 else f"{hour // 24} d")
        for hour in range(0, span_hours + 1, step)
    ]
    onset_x = x(review.finding.onset.time_ms) if review.finding else None
    detected_ms = log.last.detection.onset_ms if log.last.detection else None
    return Timeline(ticks, paths, onset_x, None if detected_ms is None else x(detected_ms))
