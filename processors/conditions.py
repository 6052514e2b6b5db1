"""Which `oxygenation` and `ards` episodes an assessment shows, whatever has been announced so far."""

from typing import Literal, NamedTuple, TypeAlias

from ardswatch.processors.assessment import Assessment
from ardswatch.processors.criteria import imaging, timing
from ardswatch.processors.events import Imaging
from ardswatch.processors.hypoxaemia import Hypoxaemia
from ardswatch.processors.records import Kind, Severity
from ardswatch.processors.rules import Rules

Shown: TypeAlias = Literal["open", "over", "superseded", "absent"]
"""`superseded`: an `oxygenation` episode that imaging has made an `ards` one."""

GONE = ("discharged", "merged", "expired")


class Condition(NamedTuple):
    kind: Kind
    onset_ms: int | None
    shown: Shown
    severity: Severity | None = None
    hypoxaemia: Hypoxaemia | None = None
    study: Imaging | None = None


def conditions_of(assessment: Assessment, rules: Rules) -> list[Condition]:
    """Oldest first."""
    gone, found = assessment.status in GONE, []
    for episode in assessment.episodes:
        onset_ms, severity = episode.first.time_ms, episode.worst.severity
        shown: Shown = "over" if gone or assessment.clock_ms >= episode.until_ms else "open"
        pictured, study = imaging(assessment.studies, onset_ms, episode.last.time_ms, rules)
        is_ards = pictured == "met" and timing(assessment, onset_ms) != "not_met"
        found.append(Condition("oxygenation", onset_ms, "superseded" if is_ards else shown, severity, episode, study))
        if is_ards:
            found.append(Condition("ards", onset_ms, shown, severity, episode, study))
    detection = assessment.detection
    if detection and detection.onset_ms is not None:
        by_criteria = any(condition.kind == "ards" and condition.shown == "open" for condition in found)
        shown = "superseded" if by_criteria else "over" if gone or detection.over else "open"
        if not any((condition.kind, condition.onset_ms) == ("ards", detection.onset_ms) for condition in found):
            found.append(Condition("ards", detection.onset_ms, shown))
    return found
