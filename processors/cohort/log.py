"""Keep what the engine concludes over a whole stay, of which it holds only the recent part itself."""

from dataclasses import dataclass, field
from typing import TypeAlias

from ardswatch.processors.assessment import Assessment
from ardswatch.processors.events import Imaging
from ardswatch.processors.hypoxaemia import MOST_EPISODES, Hypoxaemia
from ardswatch.processors.oxygenation import Verdict
from ardswatch.processors.stay import Facts, PatientState
from ardswatch.processors.support import support_at
from ardswatch.processors.times import HOUR_MS
from ardswatch.processors.variables import ID
from ardswatch.processors.ventilation import Breaths, breaths_at
from ardswatch.processors.window import PAIRING_MS, WINDOW_MS, Window

StayKey: TypeAlias = tuple[str, str, int]
"""(patient, authority, the engine's count of readmissions)."""

_VENTILATED, _PAO2, _BNP = ID["ventilated"], ID["pao2"], ID["bnp"]
_FROM_A_VENTILATOR = (_VENTILATED, ID["peep"], ID["tidal_volume"], ID["plateau_pressure"])


@dataclass(slots=True)
class StayLog:
    first: Assessment
    last: Assessment
    facts: Facts
    next_hour_ms: int
    verdicts: list[Verdict] = field(default_factory=list)
    episodes: tuple[Hypoxaemia, ...] = ()
    studies: tuple[Imaging, ...] = ()
    ventilated_hours: list[tuple[int, Breaths | None]] = field(default_factory=list)
    discharged_ms: int | None = None
    has_gas: bool = False
    highest_bnp: float = 0
    _open_verdicts: list[Verdict] | None = None

    @property
    def start_ms(self) -> int:
        return self.first.clock_ms if self.last.admitted_ms is None else self.last.admitted_ms

    @property
    def end_ms(self) -> int:
        return self.last.clock_ms if self.discharged_ms is None else self.discharged_ms

    def take(self, state: PatientState, window: Window, assessment: Assessment) -> None:
        """What is still open to late data replaces its earlier version; what the engine has let go is kept."""
        history, studies, previous = state.stay.history, state.stay.studies, self.last
        if history.verdicts is not self._open_verdicts:
            self._open_verdicts = history.verdicts
            self.verdicts = [old for old in self.verdicts if old.time_ms < history.open_since_ms] + history.verdicts
        if assessment.episodes is not previous.episodes or not self.episodes:
            recent = assessment.episodes
            older = self.episodes if len(recent) == MOST_EPISODES else ()
            self.episodes = (*(old for old in older if old.first.time_ms < recent[0].first.time_ms), *recent)
        if studies.received:
            held_since_ms = min(finding.time_ms for finding in studies.received)
            self.studies = (*(old for old in self.studies if old.time_ms < held_since_ms), *studies.current)
        if window.times[_PAO2]:
            self.has_gas = True
        if window.values[_BNP]:
            self.highest_bnp = max(self.highest_bnp, *window.values[_BNP])
        if self.next_hour_ms < assessment.clock_ms:
            self._sample_hours(window, assessment.clock_ms)
        self.last, self.discharged_ms = assessment, state.stay.discharged_ms

    def _sample_hours(self, window: Window, clock_ms: int) -> None:
        hours = range(self.next_hour_ms, clock_ms, HOUR_MS)
        self.next_hour_ms = hours[-1] + HOUR_MS
        if any(window.times[variable] for variable in _FROM_A_VENTILATOR):
            for hour_ms in hours[-WINDOW_MS // HOUR_MS :]:
                flag, breaths = window.latest(_VENTILATED, hour_ms, PAIRING_MS), breaths_at(window, hour_ms, None, None)
                if breaths or (flag and flag[1]) or support_at(window, hour_ms)[0] == "invasive":
                    self.ventilated_hours.append((hour_ms, breaths))


class StayLogs:
    """An observer for the engine."""

    def __init__(self) -> None:
        self.logs: dict[StayKey, StayLog] = {}

    def __call__(self, state: PatientState, window: Window, assessment: Assessment) -> None:
        key = assessment.patient, assessment.authority, assessment.stay
        if assessment.status == "merged":  # the survivor has this stay now
            self.logs.pop(key, None)
            return
        if (log := self.logs.get(key)) is None:
            log = self.logs[key] = StayLog(assessment, assessment, state.facts, assessment.clock_ms)
        log.take(state, window, assessment)
