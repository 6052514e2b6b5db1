"""A stay's row in the cohort's table. docs/cohorts.md explains each column."""

import math
from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from ardswatch.processors.cohort.review import Finding, Review
from ardswatch.processors.criteria import timing_start_ms
from ardswatch.processors.evidence import RAISED_BNP_PG_ML
from ardswatch.processors.rules import Rules
from ardswatch.processors.times import HOUR_MS, to_datetime
from ardswatch.processors.variables import ID


class Row(Struct, kw_only=True):
    patient: str
    authority: str
    stay: int
    start: datetime
    end: datetime
    definition: str
    result: str
    onset: datetime | None = None
    worst_severity: str | None = None
    worst_ratio: str | None = None
    worst_value: float | None = None
    worst_time: datetime | None = None

    oxygenation: str
    first_hypoxaemia: datetime | None
    onset_ratio: str | None = None
    onset_value: float | None = None
    pao2: float | None = None
    spo2: float | None = None
    fio2: float | None = None
    fio2_time: datetime | None = None
    peep: float | None = None
    peep_time: datetime | None = None
    support: str | None = None
    confirmed_time: datetime | None = None
    timing: str | None = None
    timing_start: datetime | None
    imaging: str | None = None
    imaging_time: datetime | None = None
    imaging_source: str | None = None
    imaging_bilateral: float | None = None
    imaging_evidence: str | None = None
    origin: str = "unknown"
    cardiac_hints: str | None
    undetermined: str | None

    first_warning: datetime | None = None
    warning_hours: float | None = None
    warned_at_onset: bool | None = None
    ventilated_hours: int
    judged_hours: int
    protective_share: float | None
    judged_hours_from_onset: int | None = None
    protective_share_from_onset: float | None = None
    detector_probability: float | None
    detector_onset: datetime | None


def row_of(review: Review, rules: Rules) -> Row:
    log, last = review.log, review.log.last
    judged = [protective for _, protective in review.protective_hours if protective is not None]
    hints = [study.cardiac_hint for study in log.studies if study.cardiac_hint]
    if log.highest_bnp >= RAISED_BNP_PG_ML:
        hints.append(f"BNP {log.highest_bnp:.0f} pg/mL")
    detection = last.detection if last.detection and not math.isnan(last.detection.probability) else None
    row = Row(
        patient=last.patient,
        authority=last.authority,
        stay=last.stay + 1,
        start=to_datetime(log.start_ms),
        end=to_datetime(log.end_ms),
        definition=rules.definition,
        result=review.result,
        oxygenation="met" if review.finding else "not_met" if log.verdicts else "unknown",
        first_hypoxaemia=_time(log.episodes[0].first.time_ms if log.episodes else None),
        timing_start=_time(timing_start_ms(last)),
        cardiac_hints="; ".join(dict.fromkeys(hints)) or None,
        undetermined="; ".join(_undetermined(review, rules, bool(judged))) or None,
        ventilated_hours=len(review.protective_hours),
        judged_hours=len(judged),
        protective_share=_share(judged),
        detector_probability=round(detection.probability, 4) if detection else None,
        detector_onset=_time(detection.onset_ms if detection else None),
    )
    if review.finding:
        _add_criteria(row, review.finding)
        _add_course(row, review, review.finding.onset.time_ms)
    elif review.warnings_ms:
        row.first_warning = to_datetime(review.warnings_ms[0][0])
    return row


def _add_criteria(row: Row, finding: Finding) -> None:
    onset, study = finding.onset, finding.study
    row.onset, row.onset_ratio, row.onset_value = to_datetime(onset.time_ms), onset.ratio, round(onset.value, 1)
    row.pao2, row.spo2 = (onset.oxygen, None) if onset.ratio == "pf" else (None, onset.oxygen)
    row.fio2_time, row.fio2 = to_datetime(onset.fio2[0]), onset.fio2[1]
    if onset.peep:
        row.peep_time, row.peep = to_datetime(onset.peep[0]), onset.peep[1]
    row.support, row.confirmed_time = onset.support, _time(finding.confirmed_ms)
    row.timing, row.imaging = finding.timing, finding.imaging
    if study:
        row.imaging_time, row.imaging_source = to_datetime(study.time_ms), study.source
        row.imaging_bilateral, row.imaging_evidence = round(study.bilateral, 3), study.evidence or None


def _add_course(row: Row, review: Review, onset_ms: int) -> None:
    if worst := review.worst:
        row.worst_severity, row.worst_time = worst.severity, to_datetime(worst.time_ms)
        row.worst_ratio, row.worst_value = worst.ratio, round(worst.value, 1)
    earlier = [(start_ms, end_ms) for start_ms, end_ms in review.warnings_ms if start_ms < onset_ms]
    row.warned_at_onset = any(end_ms >= onset_ms for _, end_ms in earlier)
    if earlier:
        row.first_warning = to_datetime(earlier[0][0])
        row.warning_hours = round((onset_ms - earlier[0][0]) / HOUR_MS, 2)
    judged = [ok for hour_ms, ok in review.protective_hours if ok is not None and hour_ms >= onset_ms]
    row.judged_hours_from_onset, row.protective_share_from_onset = len(judged), _share(judged)


def _undetermined(review: Review, rules: Rules, has_judged_hours: bool) -> Iterator[str]:
    log, finding = review.log, review.finding
    if review.result == "undetermined":
        if rules.definition != "berlin":
            yield "oxygenation: no gas or SpO2 with a known FiO2 and support"
        else:
            yield f"oxygenation: no {'gas with a known FiO2 and support' if log.has_gas else 'arterial blood gas'}"
    if finding and finding.timing == "unknown":
        yield "timing: no admission or start of oxygen"
    if finding and finding.imaging == "unknown":
        yield f"imaging: {'the study is not conclusive' if finding.study else 'no study within 48 h'}"
    if finding:
        yield "origin: a clinician must rule out a cardiac cause"
    if log.facts.get(ID["age"]) is None:
        yield "age: not given, so taken as an adult"
    if review.protective_hours and not has_judged_hours:
        has_tidal = any(breaths and breaths.tidal_ml for _, breaths in log.ventilated_hours)
        yield f"ventilation: no {'height or sex' if has_tidal else 'tidal volume'}"


def _time(time_ms: int | None) -> datetime | None:
    return None if time_ms is None else to_datetime(time_ms)


def _share(judged: list[bool]) -> float | None:
    return round(sum(judged) / len(judged), 3) if judged else None
