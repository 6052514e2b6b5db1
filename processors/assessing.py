"""Assess a patient as things stand: status, criteria and features."""

from collections.abc import Callable
from dataclasses import dataclass

from ardswatch.processors.assessment import Assessment, Detector
from ardswatch.processors.describing import Describer
from ardswatch.processors.features.latest import HEIGHT, MALE, VITALS
from ardswatch.processors.features.view import FeatureSet
from ardswatch.processors.records import Status
from ardswatch.processors.rules import Rules
from ardswatch.processors.stay import PatientState
from ardswatch.processors.times import HOUR_MS, NEVER_MS
from ardswatch.processors.variables import ID
from ardswatch.processors.ventilation import breaths_at
from ardswatch.processors.window import Window

BACKLOG_AFTER_MS = 6 * HOUR_MS
"""A live feed whose newest value for a patient is older than this is sending history, which pages no one."""

ADULT_FROM_YEARS = 18
_SIGNS_NEEDED = 2
_SIGNS_WITHIN_MS = 6 * HOUR_MS  # vital signs that are charted every four hours are often late
_SIGNS = (*VITALS, ID["pao2"], ID["paco2"], ID["fio2"])  # a patient in theatre sends whole gases, and no vitals
_ECMO = ID["ecmo"]


@dataclass(frozen=True, slots=True)
class Method:
    """How patients are assessed: the same for all of a ward."""

    rules: Rules
    features: FeatureSet | None = None
    detector: Detector | None = None
    observer: Callable[[PatientState, Window, Assessment], None] | None = None  # sees each assessment as it is made


def assess(
    state: PatientState, window: Window, method: Method, status: Status | None, forgotten: bool, out: Describer
) -> None:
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
        (None, None, None),  # this, `latest` and `features` are the describer's to fill in
        history.verdicts[-1] if history.verdicts else None,
        history.episodes,
        stay.studies.current,
        breaths_at(window, clock_ms, facts.get(HEIGHT), facts.get(MALE)) if needs_breaths else None,
        stay.detection,
        b"",
        b"",
        forgotten,
    )
    out.add(assessment, window, facts.build)
    if method.detector or method.observer:
        out.finish()
    if method.detector and status in ("ok", "insufficient_data"):
        assessment.detection = stay.detection = method.detector(window, assessment)
    if method.observer:
        method.observer(state, window, assessment)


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
