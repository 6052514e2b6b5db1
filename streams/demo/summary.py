"""What a subscriber can tell from the alerts of a replay: onsets that were warned of, and false warnings."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import median

from ardswatch.processors.records import Alert
from ardswatch.processors.times import FOREVER_MS, HOUR_MS, to_ms

_HORIZON_MS = 12 * HOUR_MS
_IN_TIME_H = 6


@dataclass(frozen=True)
class Summary:
    """An onset is a stay's first. A warning is true if it was open at some time in the 12 h before an onset."""

    stays: int
    days: float
    onsets: int
    foreseeable_onsets: int  # at least 6 h after admission
    leads_h: list[float]  # for each onset that was warned of
    false_warnings: int

    def __str__(self) -> str:
        in_time = sum(lead_h >= _IN_TIME_H for lead_h in self.leads_h)
        rows = {
            "Stays": f"{self.stays} ({self.days:.0f} patient-days)",
            "Onsets": f"{self.onsets} ({self.foreseeable_onsets} of them 6 h or more after admission)",
            "Warned of": f"{len(self.leads_h)} ({in_time} of them 6 h or more ahead)",
            "Hours ahead": "none"
            if not self.leads_h
            else f"median {median(self.leads_h):.1f} ({', '.join(f'{lead_h:.1f}' for lead_h in self.leads_h)})",
            "False warnings": f"{self.false_warnings} ({self.false_warnings / max(self.days, 1):.2f} a patient-day)",
        }
        return "\n".join(f"  {name:<16}{value}" for name, value in rows.items())


def summarise(alerts: Iterable[Alert], spans_ms: Mapping[str, tuple[int, int]]) -> Summary:
    """`spans_ms` has each stay's first and last time. Other patients' alerts are left out."""
    warnings: dict[str, dict[str, tuple[int, int]]] = {patient: {} for patient in spans_ms}
    onsets: dict[str, dict[str, int]] = {patient: {} for patient in spans_ms}
    for alert in alerts:
        if alert.patient not in spans_ms:
            continue
        if alert.kind == "early_warning":
            start_ms, _ = warnings[alert.patient].get(alert.episode, (to_ms(alert.time), 0))
            warnings[alert.patient][alert.episode] = start_ms, to_ms(alert.time) if alert.phase == "end" else FOREVER_MS
        elif alert.phase == "withdraw":
            onsets[alert.patient].pop(alert.episode, None)
        elif alert.onset:
            onsets[alert.patient][alert.episode] = to_ms(alert.onset)

    leads_h, false_warnings = [], 0
    for patient, times in onsets.items():
        spans = warnings[patient].values()
        false_warnings += sum(not any(_precedes(span, onset_ms) for onset_ms in times.values()) for span in spans)
        if times and (starts_ms := [span[0] for span in spans if _precedes(span, min(times.values()))]):
            leads_h.append((min(times.values()) - min(starts_ms)) / HOUR_MS)
    hours_to_onset = [(min(times.values()) - spans_ms[name][0]) / HOUR_MS for name, times in onsets.items() if times]
    return Summary(
        stays=len(spans_ms),
        days=sum(last_ms - first_ms for first_ms, last_ms in spans_ms.values()) / (24 * HOUR_MS),
        onsets=len(hours_to_onset),
        foreseeable_onsets=sum(hours >= _IN_TIME_H for hours in hours_to_onset),
        leads_h=sorted(leads_h),
        false_warnings=false_warnings,
    )


def _precedes(warning_ms: tuple[int, int], onset_ms: int) -> bool:
    return warning_ms[0] < onset_ms <= warning_ms[1] + _HORIZON_MS
