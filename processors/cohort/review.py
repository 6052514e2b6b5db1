"""Judge a finished stay by the live service's own conditions."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from msgspec.structs import replace

from ardswatch.processors.assessing import ADULT_FROM_YEARS
from ardswatch.processors.cohort.log import StayLog
from ardswatch.processors.criteria import imaging, timing
from ardswatch.processors.definitions import SEVERITY_RANK
from ardswatch.processors.events import Imaging
from ardswatch.processors.hypoxaemia import Hypoxaemia
from ardswatch.processors.oxygenation import Verdict
from ardswatch.processors.records import Alert, State
from ardswatch.processors.rules import Rules
from ardswatch.processors.times import HOUR_MS, to_ms
from ardswatch.processors.variables import ID
from ardswatch.processors.ventilation import MIN_HEIGHT_CM, Breaths, predicted_body_weight_kg

Result: TypeAlias = Literal[
    "under_18", "undetermined", "no_hypoxaemia", "unconfirmed", "late_onset", "not_bilateral", "possible_ards", "ards"
]
"""In the order of the flow from all stays to cases. A stay gets the furthest that any of its episodes reaches."""

CASES: tuple[Result, ...] = ("possible_ards", "ards")
CONFIRM_FROM_MS, CONFIRM_UNTIL_MS = HOUR_MS, 6 * HOUR_MS
_FURTHEST_FIRST: tuple[Result, ...] = ("ards", "possible_ards", "not_bilateral", "late_onset")


class Finding(NamedTuple):
    """The criteria for one episode of hypoxaemia."""

    result: Result
    onset: Verdict
    confirmed_ms: int | None
    timing: State
    imaging: State
    study: Imaging | None


class Review(NamedTuple):
    log: StayLog
    result: Result
    finding: Finding | None
    worst: Verdict | None  # from the onset on
    warnings_ms: list[tuple[int, int]]  # each early warning's start and end
    protective_hours: list[tuple[int, bool | None]]  # each ventilated hour; None where it cannot be judged


def review(log: StayLog, alerts: Iterable[Alert], rules: Rules, confirm: bool) -> Review:
    findings = [found for episode in log.episodes if (found := _judge(log, episode, rules, confirm))]
    finding = min(findings, key=lambda found: _FURTHEST_FIRST.index(found.result), default=None)
    age = log.facts.get(ID["age"])
    result: Result
    if age is not None and age < ADULT_FROM_YEARS:
        result = "under_18"
    elif finding:
        result = finding.result
    else:
        result = "unconfirmed" if log.episodes else "no_hypoxaemia" if log.verdicts else "undetermined"
    later = [one for one in log.verdicts if one.severity and one.time_ms >= finding.onset.time_ms] if finding else []
    worst = min(later, key=lambda one: (-SEVERITY_RANK[one.severity], one.ratio, one.value), default=None)
    hours = [(hour_ms, _is_protective(breaths, log)) for hour_ms, breaths in log.ventilated_hours]
    return Review(log, result, finding, worst, _warnings_ms(alerts, log), hours)


def _judge(log: StayLog, episode: Hypoxaemia, rules: Rules, confirm: bool) -> Finding | None:
    met = [one for one in log.verdicts if one.severity and episode.first.time_ms <= one.time_ms <= episode.last.time_ms]
    times_ms = [one.time_ms for one in met]
    pairs = ((one, _confirmed_ms(times_ms, one.time_ms)) for one in met)
    onset, confirmed_ms = next((pair for pair in pairs if pair[1] is not None or not confirm), (None, None))
    if onset is None:
        return None
    in_time = timing(log.last, onset.time_ms)
    pictured, study = imaging(log.studies, onset.time_ms, episode.last.time_ms, rules)
    results: dict[State, Result] = {"met": "ards", "unknown": "possible_ards", "not_met": "not_bilateral"}
    result: Result = "late_onset" if in_time == "not_met" else results[pictured]
    return Finding(result, onset, confirmed_ms, in_time, pictured, study)


def _confirmed_ms(times_ms: Sequence[int], first_ms: int) -> int | None:
    """
    >>> _confirmed_ms([0, 1, HOUR_MS], 0), _confirmed_ms([0, 1, 7 * HOUR_MS], 0)
    (3600000, None)
    """
    at = bisect_left(times_ms, first_ms + CONFIRM_FROM_MS)
    return times_ms[at] if at < len(times_ms) and times_ms[at] <= first_ms + CONFIRM_UNTIL_MS else None


def _is_protective(breaths: Breaths | None, log: StayLog) -> bool | None:
    """Height is often charted late, so the stay's last one serves all of it.

    An hour with only a plateau is not judged: it could fail but never pass, which would bias the share.
    """
    height_cm, male = log.facts.get(ID["height"]), log.facts.get(ID["male"])
    if breaths is None or breaths.tidal_ml is None or male is None or height_cm is None or height_cm < MIN_HEIGHT_CM:
        return None
    sized = replace(breaths, predicted_weight_kg=predicted_body_weight_kg(height_cm, bool(male)))
    return not (sized.tidal_too_large or sized.plateau_too_high)


def _warnings_ms(alerts: Iterable[Alert], log: StayLog) -> list[tuple[int, int]]:
    """Those of a patient's early warnings that began in this stay."""
    starts_ms: dict[str, int] = {}
    ends_ms: dict[str, int] = {}
    for alert in alerts:
        if alert.kind == "early_warning":
            starts_ms.setdefault(alert.episode, to_ms(alert.time))
            ends_ms[alert.episode] = to_ms(alert.time) if alert.phase in ("end", "withdraw") else log.last.time_ms
    return [
        (start_ms, ends_ms[episode])
        for episode, start_ms in starts_ms.items()
        if log.first.time_ms <= start_ms <= log.last.time_ms
    ]
