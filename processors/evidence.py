"""The sentence and the evidence that an alert carries."""

from ardswatch.processors.assessment import Assessment
from ardswatch.processors.conditions import Condition
from ardswatch.processors.criteria import timing, timing_start_ms
from ardswatch.processors.events import Imaging
from ardswatch.processors.features import latest
from ardswatch.processors.oxygenation import Verdict
from ardswatch.processors.records import Driver, Evidence, Kind, Phase, Value
from ardswatch.processors.rules import Rules
from ardswatch.processors.times import DAY_MS, to_datetime
from ardswatch.processors.variables import BY_NAME
from ardswatch.processors.ventilation import MAX_PLATEAU_CMH2O, MAX_TIDAL_ML_KG, reaches_proning_threshold

RAISED_BNP_PG_ML = 400
_AT_THE_BEDSIDE = ("spo2", "resp_rate", "heart_rate", "fio2", "peep", "o2_flow", "pao2")
_RATIOS = {"pf": "P/F", "sf": "S/F"}
_TITLES: dict[Kind, str] = {
    "early_warning": "Early warning",
    "oxygenation": "Hypoxaemia",
    "ards": "Possible ARDS",
    "ventilation": "Ventilation alert",
}
_LEFT = {
    "discharged": "the patient was discharged",
    "merged": "the record was merged into another patient's",
    "expired": "no data has come for the patient",
    "out_of_scope": "the patient is under 18 or on ECMO",
}


def _value(variable: str, time_ms: int, value: float) -> Value:
    return Value(variable, value, BY_NAME[variable].unit, to_datetime(time_ms))


def _percent(risk: float) -> str:
    return f"{risk:.1%}" if risk < 0.1 else f"{risk:.0%}"


def verdict_values(verdict: Verdict) -> tuple[Value, ...]:
    return (
        Value(
            verdict.ratio,
            round(verdict.value, 1),
            "mmHg" if verdict.ratio == "pf" else "%",
            to_datetime(verdict.time_ms),
        ),
        _value("pao2" if verdict.ratio == "pf" else "spo2", verdict.time_ms, verdict.oxygen),
        _value("fio2", *verdict.fio2),
        *([_value("peep", *verdict.peep)] if verdict.peep else []),
    )


def _verdict_words(verdict: Verdict) -> str:
    support = {"invasive": " while ventilated", "high_flow": " on high-flow oxygen"}.get(verdict.support, "")
    if verdict.peep:
        support = f" and PEEP {verdict.peep[1]:g}"
    return f"{_RATIOS[verdict.ratio]} {verdict.value:.0f} on FiO2 {verdict.fio2[1]:.2f}{support}"


def _study_evidence(study: Imaging | None) -> tuple[list[Value], list[str]]:
    if study is None:
        return [], []
    notes = [f"Report: {study.evidence}"] if study.source == "report" and study.evidence else []
    if study.cardiac_hint:
        notes.append(f"The report points to a cardiac cause: {study.cardiac_hint}")
    return [_value(f"{study.source}_bilateral", study.time_ms, round(study.bilateral, 3))], notes


def closing(assessment: Assessment, condition: Condition, phase: Phase, hypoxaemic: bool) -> tuple[str, Evidence]:
    title = _TITLES[condition.kind]
    if phase == "withdraw":
        return f"{title} withdrawn: the data that it rested on was corrected, withdrawn or overtaken.", Evidence()
    verdict = assessment.verdict if condition.kind != "ventilation" else None
    if condition.shown == "superseded":
        reason = "imaging now confirms it, and an ARDS alert takes over"
    elif assessment.status in _LEFT and (assessment.status != "out_of_scope" or condition.kind == "early_warning"):
        reason = _LEFT[assessment.status]
    elif condition.kind == "early_warning":
        reason = "the oxygenation criterion is now met" if hypoxaemic else "the risk has fallen"
    elif condition.kind == "ventilation":
        reason = (
            "no breath beyond the lung-protective limits is being reported"
            if hypoxaemic
            else "the criteria are no longer met"
        )
    elif condition.hypoxaemia is None:
        reason = "the site's detector no longer finds it"
    elif verdict and not verdict.severity:
        reason = f"the criterion is no longer met, with {_verdict_words(verdict)}"
    else:
        reason = "no value has met the criterion for 48 h"
    return f"{title} ended: {reason}.", Evidence(verdict_values(verdict) if verdict else ())


def warning(
    assessment: Assessment, risk: float, fused_risk: float, drivers: tuple[Driver, ...]
) -> tuple[str, Evidence]:
    found = ((name, latest.read(assessment.latest, name, assessment.clock_ms)) for name in _AT_THE_BEDSIDE)
    values = [_value(name, *newest) for name, newest in found if newest]
    notes: list[str] = []
    if fused_risk > risk:
        pictured, notes = _study_evidence(assessment.studies[-1])
        values += pictured
        notes.append(f"Chest imaging raised the risk from {_percent(risk)} to {_percent(fused_risk)}.")
    because = f": {drivers[0].text}" if drivers else ""
    summary = f"{_percent(fused_risk)} risk of meeting the ARDS oxygenation criterion within 12 h{because}."
    return summary, Evidence(tuple(values), drivers, tuple(notes))


def hypoxaemia(assessment: Assessment, condition: Condition, rules: Rules) -> tuple[str, Evidence]:
    episode = condition.hypoxaemia
    if episode is None:
        probability = assessment.detection.probability if assessment.detection else 0
        return f"Possible ARDS: the site's detector gives {probability:.0%}; confirm the criteria.", Evidence()
    pictured, notes = _study_evidence(condition.study)
    values = [*dict.fromkeys([*verdict_values(episode.worst), *verdict_values(episode.first)]), *pictured]
    late = timing(assessment, episode.first.time_ms) == "not_met"
    if late:
        days = (episode.first.time_ms - (timing_start_ms(assessment) or 0)) / DAY_MS
        notes.append(f"Onset is {days:.1f} days after the first need for oxygen; the definition allows 7.")
    if reaches_proning_threshold(episode.worst) or reaches_proning_threshold(episode.last):
        notes.append("The proning threshold is reached: P/F under 150 on FiO2 of 0.6 or more.")
    if bnp := latest.read(assessment.latest, "bnp", assessment.clock_ms):
        values.append(_value("bnp", *bnp))
        if bnp[1] >= RAISED_BNP_PG_ML:
            notes.append(f"BNP is {bnp[1]:.0f} pg/mL, which points to a cardiac cause.")
    if rules.altitude_m > 1000:
        notes.append(f"Ratios are corrected for an altitude of {rules.altitude_m:.0f} m.")

    grade = "" if condition.severity == "ungraded" else f", {condition.severity}"
    if condition.kind == "ards" and condition.study:
        rest = f", with bilateral opacities on the {condition.study.source}; rule out a cardiac cause"
    else:
        rest = "; onset is too late for ARDS" if late else "; chest imaging has not confirmed ARDS"
    return f"{_TITLES[condition.kind]}{grade}: {_verdict_words(episode.worst)}{rest}.", Evidence(
        tuple(values), (), tuple(notes)
    )


def ventilation(assessment: Assessment) -> tuple[str, Evidence]:
    breaths, faults, values, notes = assessment.breaths, [], [], []
    if breaths and breaths.tidal_ml and breaths.tidal_too_large:
        faults.append(
            f"tidal volume {breaths.tidal_ml_kg:.1f} mL/kg of predicted body weight (limit {MAX_TIDAL_ML_KG})"
        )
        values.append(_value("tidal_volume", *breaths.tidal_ml))
        notes.append(f"Predicted body weight is {breaths.predicted_weight_kg:.1f} kg.")
    if breaths and breaths.plateau_cmh2o and breaths.plateau_too_high:
        faults.append(f"plateau pressure {breaths.plateau_cmh2o[1]:g} cmH2O (limit {MAX_PLATEAU_CMH2O})")
        values.append(_value("plateau_pressure", *breaths.plateau_cmh2o))
    summary = f"Ventilation is not lung-protective: {' and '.join(faults) or 'a limit was passed in the last 2 h'}."
    return summary, Evidence(tuple(values), (), tuple(notes))
