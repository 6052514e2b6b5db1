"""Label each hour's forecast and each warning once its 12 h have passed, and keep the tallies."""

import math
from collections.abc import Iterable

from msgspec import Struct, field

from ardswatch.models.hours import HORIZON_H
from ardswatch.processors.assessment import Assessment
from ardswatch.processors.conditions import GONE
from ardswatch.processors.criteria import fuse, open_episode
from ardswatch.processors.events import patient_key
from ardswatch.processors.policy import Policy, Watch
from ardswatch.processors.times import DAY_MS, HOUR_MS, NEVER_MS

BINS_PER_LOG_ODDS = 10
_HORIZON_MS = HORIZON_H * HOUR_MS
_SETTLED_MS = _HORIZON_MS + HOUR_MS  # the deciding gas may still be in the laboratory
_LONG_GONE_MS = 7 * DAY_MS
_MOST_MODELS = 4
_LEAST_RISK = 1e-6


class Tally(Struct):
    """One model's labelled forecasts. Tallies add up, so each partition keeps its own."""

    hours: int = 0
    predicted: float = 0  # the sum of the hours' risks
    observed: int = 0  # hours with an onset within 12 h
    onsets: int = 0
    warnings: int = 0
    true_warnings: int = 0
    bins: dict[int, tuple[int, int]] = field(default_factory=dict)  # (hours, observed) by rounded log odds

    def add(self, risk: float, soon: bool) -> None:
        self.hours, self.predicted, self.observed = self.hours + 1, self.predicted + risk, self.observed + soon
        at = round(math.log(max(risk, _LEAST_RISK) / max(1 - risk, _LEAST_RISK)) * BINS_PER_LOG_ODDS)
        hours, observed = self.bins.get(at, (0, 0))
        self.bins[at] = hours + 1, observed + soon

    @staticmethod
    def total(tallies: Iterable["Tally"]) -> "Tally":
        total = Tally()
        for tally in tallies:
            for name in Tally.__struct_fields__[:-1]:
                setattr(total, name, getattr(total, name) + getattr(tally, name))
            for at, (hours, observed) in tally.bins.items():
                before = total.bins.get(at, (0, 0))
                total.bins[at] = before[0] + hours, before[1] + observed
        return total


class _Followed(Struct, array_like=True):
    position: int
    stay: int
    model: str
    hour: int = NEVER_MS  # that of the latest forecast
    forecasts: list[tuple[int, float]] = field(default_factory=list)  # (time, risk), oldest first, not yet labelled
    watch: Watch = field(default_factory=Watch)
    warning_since_ms: int = 0
    warnings: list[tuple[int, int]] = field(default_factory=list)  # (start, end), not yet labelled
    onset_counted: bool = False
    wall_ms: int = 0


class Outcomes(Struct):
    """Of one partition's patients. A repeated assessment changes nothing."""

    tallies: dict[str, Tally] = field(default_factory=dict)  # by model version, oldest first
    patients: dict[str, _Followed] = field(default_factory=dict)

    def apply(self, assessment: Assessment, policy: Policy) -> bool:
        """True if this is the patient's first assessment of its hour."""
        key = patient_key(assessment.patient, assessment.authority)
        patient = self.patients.get(key)
        if patient and assessment.position <= patient.position:
            return False
        if patient is None or patient.stay != assessment.stay or patient.model != assessment.model:
            patient = self.patients[key] = _Followed(assessment.position, assessment.stay, assessment.model)
        patient.position, patient.wall_ms = assessment.position, assessment.wall_ms
        clock_ms, risk = assessment.clock_ms, assessment.risk

        # As in training, an hour counts until the stay's first onset.
        is_new_hour = assessment.status == "ok" and clock_ms // HOUR_MS > patient.hour
        if is_new_hour:
            patient.hour = clock_ms // HOUR_MS
            if risk is not None and not assessment.episodes:
                patient.forecasts.append((clock_ms, risk))
        _follow_warnings(patient, assessment, policy)

        # After a discharge the outcome is known. After a merge or a long silence it is not, and nothing is labelled.
        until_ms = math.inf if assessment.status == "discharged" else clock_ms - _SETTLED_MS
        if (patient.forecasts and patient.forecasts[0][0] <= until_ms) or (
            patient.warnings and patient.warnings[0][1] <= until_ms
        ):
            self._label(patient, [episode.first.time_ms for episode in assessment.episodes], until_ms)
        if assessment.forgotten:
            del self.patients[key]
        return is_new_hour

    def forget_the_long_gone(self) -> None:
        """For patients whose last assessment was missed, because the learner was off for longer than Kafka keeps it."""
        oldest_ms = max((patient.wall_ms for patient in self.patients.values()), default=0) - _LONG_GONE_MS
        self.patients = {key: patient for key, patient in self.patients.items() if patient.wall_ms >= oldest_ms}

    def _label(self, patient: _Followed, onsets_ms: list[int], until_ms: float) -> None:
        tally = self.tallies.setdefault(patient.model, Tally())
        for old in list(self.tallies)[:-_MOST_MODELS]:
            del self.tallies[old]
        while patient.forecasts and patient.forecasts[0][0] <= until_ms:
            time_ms, risk = patient.forecasts.pop(0)
            if not onsets_ms or time_ms < onsets_ms[0]:  # a late result may show that the onset had already come
                tally.add(risk, soon := bool(onsets_ms) and onsets_ms[0] - time_ms <= _HORIZON_MS)
                if soon and not patient.onset_counted:
                    tally.onsets, patient.onset_counted = tally.onsets + 1, True
        while patient.warnings and patient.warnings[0][1] <= until_ms:
            start_ms, end_ms = patient.warnings.pop(0)
            tally.warnings += 1
            tally.true_warnings += any(start_ms < onset_ms <= end_ms + _HORIZON_MS for onset_ms in onsets_ms)


def _follow_warnings(patient: _Followed, assessment: Assessment, policy: Policy) -> None:
    """The same steps as the fusion agent takes, which spares joining two topics."""
    risk, clock_ms = assessment.risk, assessment.clock_ms
    if risk and assessment.studies:
        risk = fuse(risk, assessment.studies[-1], clock_ms)
    moot = assessment.status in (*GONE, "out_of_scope") or open_episode(assessment) is not None
    phase = patient.watch.step(policy, clock_ms, risk, moot)
    if phase == "start":
        patient.warning_since_ms = clock_ms
    elif phase:
        patient.warnings.append((patient.warning_since_ms, clock_ms))
