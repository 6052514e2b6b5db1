"""Join the forecast, the criteria, imaging and clinicians' actions into the risks and alerts that are published."""

from collections.abc import Mapping

from msgspec import Struct, field
from msgspec.structs import replace

from ardswatch.processors.actions import Action
from ardswatch.processors.announcing import Alerting, Announcer
from ardswatch.processors.assessment import Assessment
from ardswatch.processors.conditions import GONE
from ardswatch.processors.criteria import criteria_of, fuse, open_episode
from ardswatch.processors.episodes import Ledger
from ardswatch.processors.events import patient_key
from ardswatch.processors.policy import Watch
from ardswatch.processors.records import Alert, InputAges, Risk
from ardswatch.processors.snapshots import HEADER_PREFIX, Change, pack, unpack
from ardswatch.processors.times import HOUR_MS, to_datetime

_CERTAIN_FOR_MS = 12 * HOUR_MS
_MOST_ACTIONS = 32
_NO_FORECAST = (*GONE, "out_of_scope")


class Case(Struct):
    """All that the fusion agent stores of a patient."""

    position: int = -1
    stay: int = 0
    watch: Watch = field(default_factory=Watch)
    ledger: Ledger = field(default_factory=Ledger)
    actions: list[str] = field(default_factory=list)
    last: Risk | None = None


class Fusion:
    """The cases of one partition, or of one batch of files. Repeated assessments and actions change nothing."""

    def __init__(self, alerting: Alerting) -> None:
        self.cases: dict[str, Case] = {}
        self._alerting = alerting
        self._risks: list[Risk] = []
        self._alerts: list[Alert] = []
        self._unsaved: dict[str, None] = {}

    def apply(self, assessment: Assessment) -> None:
        """Take an assessment whose risks have been filled in."""
        key = patient_key(assessment.patient, assessment.authority)
        case = self.cases.get(key) or self.cases.setdefault(key, Case())
        if assessment.position <= case.position:
            return
        case.position = assessment.position
        self._unsaved[key] = None
        if not assessment.forgotten or (assessment.status == "expired" and case.last):
            case.last = self._assess(case, assessment)
            self._risks.append(case.last)
        if assessment.forgotten:
            del self.cases[key]

    def act(self, action: Action) -> None:
        """Take a clinician's action, and publish the latest risk again with its effect."""
        key = patient_key(action.patient, action.authority)
        case = self.cases.get(key)
        if case is None or case.last is None or action.id in case.actions:
            return
        case.actions = [*case.actions, action.id][-_MOST_ACTIONS:]
        self._unsaved[key] = None
        ledger = case.ledger
        ledger.take(action)
        criteria = replace(case.last.criteria, origin=ledger.origin())
        case.last = replace(case.last, criteria=criteria, review=ledger.review, acknowledged=ledger.acknowledged())
        self._risks.append(case.last)

    def drain(self) -> tuple[list[Risk], list[Alert]]:
        drained = self._risks, self._alerts
        self._risks, self._alerts = [], []
        return drained

    def changes(self) -> list[Change]:
        """What to write to the changelog, once all that was drained is durable."""
        unsaved, self._unsaved = self._unsaved, {}
        return [(HEADER_PREFIX + key, pack(self.cases[key]) if key in self.cases else None) for key in unsaved]

    def restore(self, stored: Mapping[str, bytes]) -> None:
        for name, packed in stored.items():
            if name.startswith(HEADER_PREFIX):
                self.cases[name.removeprefix(HEADER_PREFIX)] = unpack(packed, Case)

    def _assess(self, case: Case, assessment: Assessment) -> Risk:
        if assessment.stay != case.stay:
            case.stay, case.watch, case.ledger = assessment.stay, Watch(), Ledger(case.ledger.open_episodes())
        ledger, alerting = case.ledger, self._alerting
        clock_ms, time_ms, location = assessment.clock_ms, assessment.time_ms, assessment.location
        episode, verdict, studies = open_episode(assessment), assessment.verdict, assessment.studies

        risk = assessment.risk
        is_met = episode and verdict and verdict.severity and verdict.ratio == "pf"
        if risk is not None and is_met and verdict and clock_ms - verdict.time_ms <= _CERTAIN_FOR_MS:
            risk = 1.0  # nothing is left to forecast
        fused_risk = fuse(risk, studies[-1], clock_ms) if risk and studies else risk

        case.watch.step(alerting.policy, clock_ms, fused_risk, bool(episode) or assessment.status in _NO_FORECAST)
        warning = case.watch.state != "quiet"
        if warning or ledger.episodes or ledger.review or assessment.episodes or assessment.detection:
            Announcer(ledger, assessment, alerting, self._alerts, risk, fused_risk).announce(warning)

        vitals_ms, support_ms, gas_ms = assessment.newest_ms
        return Risk(
            patient=assessment.patient,
            authority=assessment.authority,
            unit=location.unit if location else None,
            bed=location.bed if location else None,
            time=to_datetime(time_ms),
            status=assessment.status,
            risk=risk,
            risk_sf=assessment.risk_sf,
            fused_risk=fused_risk,
            criteria=criteria_of(assessment, episode, ledger.origin(), alerting.rules),
            severity=verdict.severity if verdict and episode else None,
            onset=to_datetime(assessment.episodes[-1].first.time_ms) if assessment.episodes else None,
            input_ages=InputAges(
                _age_s(vitals_ms, time_ms),
                _age_s(support_ms, time_ms),
                _age_s(gas_ms, time_ms),
                _age_s(studies[-1].time_ms, time_ms) if studies else None,
            ),
            replay=assessment.replay,
            model=assessment.model,
            review=ledger.review,
            acknowledged=ledger.acknowledged() if case.actions else (),
        )


def _age_s(since_ms: int | None, time_ms: int) -> int | None:
    return None if since_ms is None else (time_ms - since_ms) // 1000 if since_ms < time_ms else 0
