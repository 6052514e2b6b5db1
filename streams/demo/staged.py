"""Invented patients whose films and report travel the real path. No open data pairs films with ICU stays."""

from typing import Final

from ardswatch.processors.events import BEST_SOURCE, FINAL, Event, Location
from ardswatch.processors.times import HOUR_MS
from ardswatch.processors.variables import ID
from ardswatch.streams.formats.hl7.timestamps import format_timestamp

AUTHORITY: Final = "STAGED"
_RADIOLOGY = "STAGED-RIS"
FEEDS: Final = {"staged-reports": {"application": _RADIOLOGY, "mode": "replay"}}
_VARIABLES = ("heart_rate", "resp_rate", "spo2", "sbp", "map", "temperature", "fio2", "peep", "ventilated", "pao2")
# A pneumonia that worsens until it needs a ventilator, by hours before the film.
_COURSE: dict[int, tuple[float | None, ...]] = {
    16: (88, 18, 97, 128, 88, 37.6, 0.21, None, 0, None),
    14: (92, 20, 96, 126, 86, 37.9, 0.21, None, 0, None),
    12: (99, 23, 94, 122, 84, 38.3, 0.28, None, 0, None),
    10: (106, 26, 93, 118, 81, 38.6, 0.35, None, 0, None),
    8: (112, 29, 92, 114, 78, 38.8, 0.5, None, 0, 71),
    6: (117, 32, 91, 110, 75, 38.9, 0.6, None, 0, None),
    4: (122, 35, 89, 104, 71, 39.0, 0.8, None, 0, 62),
    2: (114, 24, 94, 102, 69, 38.8, 0.6, 10, 1, None),
    1: (110, 24, 93, 104, 70, 38.7, 0.6, 10, 1, 82),
}
_REPORT = (
    "INDICATION: Worsening hypoxaemia. STAGED REPORT.",
    "FINDINGS: Endotracheal tube in good position. Patchy airspace opacities in both lungs. No pneumothorax.",
    "IMPRESSION: Bilateral airspace opacities.",
)


def staged_stay(patient: str, film_ms: int) -> list[Event]:
    events: list[Event] = []
    for hours_before, row in _COURSE.items():
        time_ms = film_ms - hours_before * HOUR_MS
        values = dict(zip(_VARIABLES, row, strict=True))
        if not events:
            values |= {"admitted": 1, "age": 58, "male": 1, "height": 176}
        readings = [
            (time_ms, ID[name], value, FINAL, BEST_SOURCE) for name, value in values.items() if value is not None
        ]
        bed = () if events else (Location(time_ms, "Staged", patient.rpartition("-")[2]),)
        events.append(Event(patient, AUTHORITY, time_ms, readings, bed, replay=True))
    return events


def staged_report(patient: str, accession: str, film_ms: int) -> bytes:
    """As a radiology system would send it."""
    taken = format_timestamp(film_ms)
    segments = (
        f"MSH|^~\\&|{_RADIOLOGY}||||{taken}||ORU^R01^ORU_R01|{accession}|P|2.6",
        f"PID|1||{patient}^^^{AUTHORITY}^MR",
        f"OBR|1||{accession}|36554-4^XR Chest Single view^LN|||{taken}|||||||||||{accession}||||||RAD|F",
        *(f"OBX|{number}|TX|18782-3^Findings^LN||{line}||||||F" for number, line in enumerate(_REPORT, 1)),
    )
    return "\r".join(segments).encode()
