"""Assess a patient as things stand: status, criteria and features."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ardswatch.processors.assessment import Assessment, Detector
from ardswatch.processors.features.latest import HEIGHT, MALE, newest
from ardswatch.processors.features.view import FeatureSet, flatten
from ardswatch.processors.records import Status
from ardswatch.processors.rules import Rules
from ardswatch.processors.stay import Facts, PatientState, Stay
from ardswatch.processors.times import HOUR_MS, NEVER_MS
from ardswatch.processors.variables import ID
from ardswatch.processors.ventilation import breaths_at
from ardswatch.processors.window import Window

BACKLOG_AFTER_MS = 6 * HOUR_MS
"""A live feed whose newest value for a patient is older than this is sending history, which pages no one."""

ADULT_FROM_YEARS = 18
_SIGNS_NEEDED = 2
_SIGNS_WITHIN_MS = 6 * HOUR_MS  # vital signs that are charted every four hours are often late
_VITALS = tuple(ID[name] for name in ("heart_rate", "resp_rate", "spo2", "sbp", "map", "temperature"))
_SUPPORT = tuple(ID[name] for name in ("fio2", "peep", "o2_flow", "ventilated", "niv", "high_flow"))
_SIGNS = (*_VITALS, ID["pao2"], ID["paco2"], ID["fio2"])  # a patient in theatre sends whole gases, and no vitals
_PAO2, _ECMO = ID["pao2"], ID["ecmo"]


@dataclass(frozen=True, slots=True)
class Method:
    """How patients are assessed: the same for all of a ward."""

    rules: Rules
    features: FeatureSet | None = None
    detector: Detector | None = None
    observer: Callable[[PatientState, Window, Assessment], None] | None = None  # sees each assessment as it is made


def assess(state: PatientState, window: Window, method: Method, status: Status | None, forgotten: bool) -> Assessment:
    """`status` is given where the stay's end or a silence decides it, and not the window."""
    stay, facts = state.stay, state.facts
    history = stay.history
    history.refresh(window, method.rules)
    state.status = status = status or status_of(state, window, method.rules)
    # One entry of the log gives at most a few assessments, so these never reach the next entry's.
    state.assessed = max(state.assessed + 1, state.position * 8)
    clock_ms = stay.clock_ms if stay.clock_ms != NEVER_MS else state.known_ms
    needs_breaths = history.episodes or method.detector
    assessment = Assessment(
        state.patient,
        state.authority,
        state.assessed,
        state.known_ms,
        clock_ms,
        state.heard_ms,
        state.replay or state.watched_ms - clock_ms > BACKLOG_AFTER_MS,
        status,
        stay.number,
        stay.location,
        stay.admitted_ms,
        stay.oxygen_since_ms,
        _newest_times(window),
        history.verdicts[-1] if history.verdicts else None,
        history.episodes,
        stay.studies.current,
        breaths_at(window, clock_ms, facts.get(HEIGHT), facts.get(MALE)) if needs_breaths else None,
        stay.detection,
        *_describe(window, facts, stay, method.features if status == "ok" else None),
        forgotten,
    )
    if method.detector and status in ("ok", "insufficient_data"):
        assessment.detection = stay.detection = method.detector(window, assessment)
    if method.observer:
        method.observer(state, window, assessment)
    return assessment


def status_of(state: PatientState, window: Window, rules: Rules) -> Status:
    clock_ms, on_ecmo = state.stay.clock_ms, window.values[_ECMO]
    if state.facts.build[0] < ADULT_FROM_YEARS or (on_ecmo and on_ecmo[-1]):
        return "out_of_scope"
    if not state.replay and state.known_ms - state.watched_ms >= rules.stale_after_ms:
        return "stale"
    seen = recent = 0
    for variable in _SIGNS:
        if times := window.times[variable]:
            seen += 1
            recent += clock_ms - times[-1] <= _SIGNS_WITHIN_MS
            if recent == _SIGNS_NEEDED:
                return "ok"
    return "stale" if seen >= _SIGNS_NEEDED else "insufficient_data"


def _newest_times(window: Window) -> tuple[int | None, int | None, int | None]:
    """Of the vitals, the breathing support and the blood gases."""
    times = window.times
    vitals = [times[variable][-1] for variable in _VITALS if times[variable]]
    support = [times[variable][-1] for variable in _SUPPORT if times[variable]]
    return (
        max(vitals) if vitals else None,
        max(support) if support else None,
        times[_PAO2][-1] if times[_PAO2] else None,
    )


def _describe(window: Window, facts: Facts, stay: Stay, features: FeatureSet | None) -> tuple[bytes, bytes]:
    """Every variable's newest value, and the features."""
    times, values, ends = flatten(window)
    latest = newest(times, values, ends, stay.clock_ms, *facts.build)
    if features is None:
        return latest.tobytes(), b""
    hours_in_unit = math.nan if stay.admitted_ms is None else (stay.clock_ms - stay.admitted_ms) / HOUR_MS
    return latest.tobytes(), features.kernel(times, values, ends, latest, stay.clock_ms, hours_in_unit).tobytes()
