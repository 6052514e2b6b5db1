"""Judge each blood gas and each sustained SpO2 against the oxygenation criterion."""

from msgspec import Struct

from ardswatch.processors.definitions import MAX_VALID_SPO2, SEVERITY_RANK, Ratio, Support, altitude_factor, grade
from ardswatch.processors.records import Severity
from ardswatch.processors.rules import Rules
from ardswatch.processors.support import fio2_at, support_at
from ardswatch.processors.times import HOUR_MS, MINUTE_MS
from ardswatch.processors.variables import ID
from ardswatch.processors.window import Window

SF_HOLD_MS = 30 * MINUTE_MS
SF_MAX_GAP_MS = 2 * HOUR_MS
_SPO2 = ID["spo2"]


class Verdict(Struct, frozen=True, array_like=True, gc=False):
    """One P/F or S/F with the values behind it. `severity` is None where the criterion is not met."""

    time_ms: int
    ratio: Ratio
    value: float  # corrected for altitude
    severity: Severity | None
    oxygen: float  # PaO2 or SpO2
    fio2: tuple[int, float]
    peep: tuple[int, float] | None
    support: Support


def judge(window: Window, rules: Rules, ratio: Ratio, time_ms: int, oxygen: float) -> Verdict | None:
    """None where the data cannot tell: no FiO2, a saturated oximeter, or a low ratio on unknown support."""
    fio2 = fio2_at(window, time_ms, estimate=ratio == "sf" and rules.definition == "global-resource-limited")
    if fio2 is None:
        return None
    support, peep = support_at(window, time_ms)
    value = oxygen / fio2[1] * altitude_factor(rules.altitude_m)
    severity = grade(rules.definition, ratio, value, support)
    if severity and ratio == "sf" and oxygen > MAX_VALID_SPO2:
        return None
    if not severity and support == "unknown" and grade(rules.definition, ratio, value, "invasive"):
        return None
    return Verdict(time_ms, ratio, value, severity, oxygen, fio2, peep, support)


def judge_sustained_sf(window: Window, rules: Rules, time_ms: int, spo2: float) -> Verdict | None:
    """An S/F counts once it has held for 30 minutes, at the mildest grade of that time."""
    verdict = judge(window, rules, "sf", time_ms, spo2)
    if verdict is None or verdict.severity is None:
        return verdict
    mildest, later_ms = verdict, time_ms
    for earlier_ms, earlier_spo2 in reversed(window.between(_SPO2, time_ms - SF_HOLD_MS - SF_MAX_GAP_MS, time_ms - 1)):
        earlier = judge(window, rules, "sf", earlier_ms, earlier_spo2)
        if earlier is None or earlier.severity is None or later_ms - earlier_ms > SF_MAX_GAP_MS:
            return None
        if SEVERITY_RANK[earlier.severity] < SEVERITY_RANK[mildest.severity]:
            mildest = earlier
        if time_ms - earlier_ms >= SF_HOLD_MS:
            return Verdict(
                time_ms,
                "sf",
                mildest.value,
                mildest.severity,
                mildest.oxygen,
                mildest.fio2,
                verdict.peep,
                verdict.support,
            )
        later_ms = earlier_ms
    return None
