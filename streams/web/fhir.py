"""A patient's latest risk as a FHIR R4 RiskAssessment."""

from datetime import timedelta
from typing import Any, Final

from ardswatch.processors.records import Driver
from ardswatch.streams.web.ranking import Patient

MEDIA_TYPE: Final = "application/fhir+json"
_HORIZON: Final = timedelta(hours=12)
_NO_FORECAST: Final = {
    "insufficient_data": "there is too little data",
    "stale": "the data is too old",
    "out_of_scope": "the patient is under 18 or on ECMO",
    "discharged": "the patient was discharged",
    "merged": "the record was merged into another patient's",
    "expired": "no data has come for a long time",
}


def risk_assessment(patient: Patient, drivers: tuple[Driver, ...]) -> dict[str, Any]:
    """Without a forecast there is no `prediction`, so that no reader takes the lack of one for a low risk."""
    risk = patient.latest
    identifier: dict[str, Any] = {"value": risk.patient}
    if risk.authority.startswith(("http://", "https://", "urn:")) and not any(map(str.isspace, risk.authority)):
        identifier["system"] = risk.authority
    elif risk.authority:
        identifier["assigner"] = {"display": risk.authority}

    notes = ["From research software that is not a cleared medical device."]
    if risk.replay:
        notes.append("Worked out from old data that was replayed.")
    predictions = []
    if patient.status == "ok":
        for probability, outcome in (
            (risk.fused_risk, "Meets the oxygenation criterion of ARDS"),
            (risk.risk_sf, "SpO2/FiO2 of 315 or less"),
        ):
            if probability is not None:
                period = {"start": risk.time, "end": risk.time + _HORIZON}
                predictions.append(
                    {"outcome": {"text": outcome}, "probabilityDecimal": round(probability, 4), "whenPeriod": period}
                )
    else:
        notes.append(f"There is no forecast, because {_NO_FORECAST[patient.status]}.")
    if predictions and drivers:
        predictions[0]["rationale"] = "; ".join(driver.text for driver in drivers)

    return {
        "resourceType": "RiskAssessment",
        "id": patient.id,
        "status": "final" if predictions else "cancelled",
        "method": {"text": f"ardswatch early-warning model {risk.model}".strip()},
        "code": {"text": "ARDS early warning"},
        "subject": {"type": "Patient", "identifier": identifier},
        "occurrenceDateTime": risk.time,
        **({"prediction": predictions} if predictions else {}),
        "note": [{"text": note} for note in notes],
    }
