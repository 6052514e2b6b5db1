"""A stay's chest imaging. A report replaces the film model's finding for the same study."""

from msgspec import Struct, field

from ardswatch.processors.events import RETRACTED, Imaging
from ardswatch.processors.records import State
from ardswatch.processors.rules import Rules
from ardswatch.processors.times import MINUTE_MS

_MOST_FINDINGS = 48
_SAME_STUDY_MS = 30 * MINUTE_MS  # decides only where an accession number is missing
_REPORT_PRESENT_FROM = 0.75
_ABSENT_UP_TO = 0.25


def shows_bilateral(study: Imaging, rules: Rules) -> State:
    if study.bilateral >= (rules.film_threshold if study.source == "film" else _REPORT_PRESENT_FROM):
        return "met"
    return "not_met" if study.bilateral <= _ABSENT_UP_TO else "unknown"


def _same_study(one: Imaging, other: Imaging) -> bool:
    if one.study and other.study:
        return one.study == other.study
    return abs(one.time_ms - other.time_ms) <= _SAME_STUDY_MS


def _subject(finding: Imaging) -> tuple[str, str | int, str]:
    """Findings with one subject are versions of each other. A study has one report, but may have several films."""
    return finding.source, finding.study or finding.time_ms, finding.evidence if finding.source == "film" else ""


class Studies(Struct, array_like=True):
    """Every version received, so that a resend is recognised, and the findings that now count, oldest first."""

    received: list[Imaging] = field(default_factory=list)
    current: tuple[Imaging, ...] = ()

    def add(self, finding: Imaging) -> bool:
        if finding in self.received:
            return False
        self.received.append(finding)
        if len(self.received) > _MOST_FINDINGS:
            self.drop_before(min(old.time_ms for old in self.received) + 1)
        before = self.current
        self._choose()
        return self.current != before

    def drop_before(self, time_ms: int) -> None:
        self.received = [finding for finding in self.received if finding.time_ms >= time_ms][-_MOST_FINDINGS:]
        self._choose()

    def _choose(self) -> None:
        newest = {_subject(finding): finding for finding in sorted(self.received, key=lambda old: old.status)}
        standing = [finding for finding in newest.values() if finding.status != RETRACTED]
        reports = [finding for finding in standing if finding.source == "report"]
        films = [
            finding
            for finding in standing
            if finding.source == "film" and not any(_same_study(finding, report) for report in reports)
        ]
        self.current = tuple(sorted(reports + films, key=lambda finding: (finding.time_ms, finding.bilateral)))
