"""Compare what an assessment shows with what subscribers have been told, and write the alerts that close the gap."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from ardswatch.processors import evidence
from ardswatch.processors.assessment import Assessment
from ardswatch.processors.conditions import Condition, conditions_of
from ardswatch.processors.criteria import open_episode
from ardswatch.processors.definitions import SEVERITY_RANK
from ardswatch.processors.episodes import ANNOUNCEMENTS, TOLD_AFTER, Episode, Ledger, episode_id, need_of, priority_of
from ardswatch.processors.events import patient_key
from ardswatch.processors.hypoxaemia import MOST_EPISODES
from ardswatch.processors.policy import Policy
from ardswatch.processors.records import Alert, Driver, Evidence, Kind, Phase
from ardswatch.processors.rules import Rules
from ardswatch.processors.times import HOUR_MS, NEVER_MS, to_datetime, to_ms

PROTECTIVE_AGAIN_AFTER_MS = 2 * HOUR_MS
_MOST_REMEMBERED = 48

Explain: TypeAlias = Callable[[Assessment], tuple[Driver, ...]]


@dataclass(frozen=True, slots=True)
class Alerting:
    """How alerts are raised: the same for all patients."""

    rules: Rules
    policy: Policy
    explain: Explain | None = None


@dataclass(slots=True)
class Announcer:
    """Lives for one assessment."""

    ledger: Ledger
    assessment: Assessment
    alerting: Alerting
    alerts: list[Alert]
    risk: float | None
    fused_risk: float | None

    def announce(self, warning: bool) -> None:
        """`warning` tells whether the policy holds an early warning open."""
        ledger, assessment = self.ledger, self.assessment
        conditions = conditions_of(assessment, self.alerting.rules)
        if ledger.review and (
            assessment.wall_ms >= to_ms(ledger.review.until)
            or any(
                need_of(each.kind, each.severity) > ledger.reviewed_need for each in conditions if each.shown == "open"
            )
        ):
            ledger.review = None

        self._follow("early_warning", warning)
        self._withdraw_missing(conditions)
        for condition in conditions:
            episode = ledger.find(condition.kind, condition.onset_ms)
            if episode is None and condition.shown != "superseded":
                episode = self._begin(condition.kind, condition.onset_ms)
            if episode:
                self._reconcile(episode, condition)
        self._follow("ventilation", self._is_overinflated(conditions))

    def _is_overinflated(self, conditions: list[Condition]) -> bool:
        if not any(condition.kind == "ards" and condition.shown == "open" for condition in conditions):
            self.ledger.overinflated_ms = NEVER_MS
        elif (breaths := self.assessment.breaths) and (breaths.tidal_too_large or breaths.plateau_too_high):
            self.ledger.overinflated_ms = self.assessment.clock_ms
        return self.assessment.clock_ms - self.ledger.overinflated_ms < PROTECTIVE_AGAIN_AFTER_MS

    def _follow(self, kind: Kind, present: bool) -> None:
        """For the kinds that have no onset of their own, and are named by the event time at which they start."""
        episode = next((each for each in self.ledger.episodes if each.kind == kind and each.told == "open"), None)
        if present or episode:
            self._reconcile(episode or self._begin(kind, None), Condition(kind, None, "open" if present else "over"))

    def _withdraw_missing(self, conditions: list[Condition]) -> None:
        episodes = self.assessment.episodes
        # An assessment carries only the latest episodes. Older ones are missing from it, but still stand.
        carried_since_ms = episodes[0].first.time_ms if len(episodes) == MOST_EPISODES else NEVER_MS
        shown = {(condition.kind, condition.onset_ms) for condition in conditions}
        for episode in self.ledger.episodes:
            if episode.onset_ms is None or (episode.kind, episode.onset_ms) in shown:
                continue
            if episode.told == "open" or episode.onset_ms >= carried_since_ms:
                self._reconcile(episode, Condition(episode.kind, episode.onset_ms, "absent", episode.severity))

    def _begin(self, kind: Kind, onset_ms: int | None) -> Episode:
        assessment, episodes = self.assessment, self.ledger.episodes
        key = patient_key(assessment.patient, assessment.authority)
        name = episode_id(key, kind, assessment.clock_ms if onset_ms is None else onset_ms)
        if again := next((episode for episode in episodes if episode.id == name), None):
            return again
        if len(episodes) >= _MOST_REMEMBERED:
            closed = (episode for episode in episodes if episode.told != "open")
            episodes.remove(min(closed, key=lambda episode: (episode.onset_ms is not None, episode.onset_ms or 0)))
        episodes.append(Episode(name, kind, onset_ms))
        return episodes[-1]

    def _reconcile(self, episode: Episode, condition: Condition) -> None:
        phases = ANNOUNCEMENTS.get((episode.told, condition.shown), ())
        if episode.told == "open" == condition.shown:
            rise = SEVERITY_RANK[condition.severity] - SEVERITY_RANK[episode.severity]
            if rise < 0:  # the value that gave the worse grade no longer stands
                phases = ("withdraw", "start")
            elif rise > 0 or (episode.unheard and not episode.acknowledged and self._can_remind(episode)):
                phases = ("escalate",)
        too_late = phases == ("start", "end")
        for phase in phases:
            self._tell(episode, condition, phase, self.assessment.replay or too_late)

    def _can_remind(self, episode: Episode) -> bool:
        has_risk = episode.kind != "early_warning" or self.fused_risk is not None
        return has_risk and not self.assessment.replay and not self.ledger.silences(episode.kind)

    def _tell(self, episode: Episode, condition: Condition, phase: Phase, replay: bool) -> None:
        assessment, silenced = self.assessment, self.ledger.silences(episode.kind)
        opening = TOLD_AFTER[phase] == "open"
        summary, grounds = (
            self._opening_words(condition)
            if opening
            else evidence.closing(assessment, condition, phase, open_episode(assessment) is not None)
        )
        episode.told, episode.steps = TOLD_AFTER[phase], episode.steps + 1
        if opening:
            episode.severity, episode.unheard, episode.acknowledged = condition.severity, replay or silenced, False
        self.alerts.append(
            Alert(
                id=f"{episode.id}-{episode.steps}-{phase}",
                episode=episode.id,
                patient=assessment.patient,
                authority=assessment.authority,
                unit=assessment.location.unit if assessment.location else None,
                bed=assessment.location.bed if assessment.location else None,
                time=to_datetime(assessment.time_ms),
                onset=None if episode.onset_ms is None else to_datetime(episode.onset_ms),
                replay=replay,
                kind=episode.kind,
                phase=phase,
                priority=priority_of(episode.kind, episode.severity),
                severity=episode.severity,
                silenced=silenced and opening,
                summary=summary,
                evidence=grounds,
            )
        )

    def _opening_words(self, condition: Condition) -> tuple[str, Evidence]:
        if condition.kind == "early_warning":
            drivers = self.alerting.explain(self.assessment) if self.alerting.explain else ()
            return evidence.warning(self.assessment, self.risk or 0, self.fused_risk or 0, drivers)
        if condition.kind == "ventilation":
            return evidence.ventilation(self.assessment)
        return evidence.hypoxaemia(self.assessment, condition, self.alerting.rules)
