"""The default forecast's features. Three rules shape them.

- The sampling rate must not show. A monitor signal is read at fixed lags, each as a median over 30 minutes. Nothing
  counts readings or repeated settings, and a setting's age counts only beyond the 4 h of charting by hand.
- Silence must not raise the risk. Lags run back from a variable's own newest value, so a lost feed freezes its
  features, and all that goes on changing (ages, counts of gases) may only lower the risk.
- A worse P/F must not lower the risk. PaO2 and FiO2 enter as levels, never as differences.

The block from `charting` is exempt from the first. `benchmarks/score_with_pandas.py` computes the same in pandas.
"""

import numpy as np
from numba import njit

from ardswatch.processors.features.charting import CHARTING, charting
from ardswatch.processors.features.latest import AGE, HEIGHT, WEIGHT
from ardswatch.processors.features.trend_words import describe
from ardswatch.processors.features.view import Feature, Features, FeatureSet, Floats, Ints
from ardswatch.processors.times import HOUR_MS, MINUTE_MS, NEVER_MS
from ardswatch.processors.variables import ID
from ardswatch.processors.window import WINDOW_MS

SMOOTHING_MS = 30 * MINUTE_MS
LAGS_H = (0, 1, 2, 4, 6, 8, 12, 16, 20)
CHARTED_EVERY_H = 4
LONG_AGO_H = 24
FIRST_DAYS_H = 48
MAX_LOW_FLOW_L_MIN = 15

# name: (effect, steps in a unit). Levels are rounded as a nurse would chart them.
SIGNALS = {
    "spo2": (-1, 1),
    "resp_rate": (1, 1),
    "heart_rate": (0, 1),
    "temperature": (0, 10),
    "sbp": (0, 1),
    "map": (0, 1),
}
RESULTS = {
    "gcs": -1,
    "ph": 0,
    "paco2": 0,
    "lactate": 1,
    "bicarbonate": 0,
    "creatinine": 0,
    "bun": 0,
    "wbc": 0,
    "platelets": 0,
    "albumin": 0,
    "sao2": -1,
    "sodium": 0,
    "potassium": 0,
    "glucose": 0,
    "bilirubin": 0,
    "hematocrit": 0,
}
_FOLLOWED_CLOSELY = ("spo2", "resp_rate")


def _signal_features(name: str, effect: int) -> list[Feature]:
    close = effect if name in _FOLLOWED_CLOSELY else None
    effects = {"": close, "_6h_ago": None, "_mean_3h": effect, "_mean_24h": effect, "_change": effect}
    effects |= {"_spread_6h": 0, "_spread_24h": 0}  # a sedated patient on a ventilator hardly varies
    return [Feature(name + suffix, name, each) for suffix, each in effects.items()]  # type: ignore[arg-type]


_FEATURES = (
    *(feature for name, (effect, _) in SIGNALS.items() for feature in _signal_features(name, effect)),
    *(Feature(name, name, effect) for name, effect in RESULTS.items()),  # type: ignore[arg-type]
    Feature("fio2", "oxygen", 1),
    Feature("fio2_6h_ago", "oxygen", None),
    Feature("fio2_mean_6h", "oxygen", 1),
    Feature("fio2_age_h", "oxygen", -1),
    Feature("o2_flow", "oxygen", None),
    Feature("o2_flow_6h_ago", "oxygen", None),
    Feature("peep", "support", 1),
    Feature("support_age_h", "support", -1),
    Feature("support_began_h", "support", -1),
    Feature("pao2", "pf", -1),
    Feature("pf", "pf", -1),
    Feature("pf_before", "pf", -1),
    Feature("pf_lowest_24h", "pf", -1),
    Feature("pf_mean_24h", "pf", -1),
    Feature("gas_age_h", "gases", -1),
    Feature("gases_3h", "gases", 1),
    Feature("gases_6h", "gases", 1),
    Feature("gases_12h", "gases", 1),
    Feature("sf", "sf", -1),
    Feature("rox", "sf", -1),
    Feature("age", "age"),
    Feature("weight", "build"),
    Feature("bmi", "build"),
    Feature("hours_in_unit", "admission", -1),
    *CHARTING,
)
_WIDTH, _PER_SIGNAL = len(_FEATURES), len(_signal_features("", 0))
_AT = {feature.name: at for at, feature in enumerate(_FEATURES)}
_AT_RESULTS, _AT_OXYGEN, _AT_SUPPORT, _AT_PF = _AT["gcs"], _AT["fio2"], _AT["peep"], _AT["pao2"]
_AT_GASES, _AT_SF, _AT_FACTS = _AT["gas_age_h"], _AT["sf"], _AT["age"]
_AT_SPO2_MEAN, _AT_RESP_MEAN = _AT["spo2_mean_3h"], _AT["resp_rate_mean_3h"]
_SIGNAL_IDS, _STEPS = tuple(ID[name] for name in SIGNALS), tuple(steps for _, steps in SIGNALS.values())
_RESULT_IDS = tuple(ID[name] for name in RESULTS)
_FIO2, _FLOW, _PEEP, _VENTILATED, _NIV = (ID[name] for name in ("fio2", "o2_flow", "peep", "ventilated", "niv"))
_PAO2, _PACO2 = ID["pao2"], ID["paco2"]
_MOST_SLOTS = SMOOTHING_MS // (5 * MINUTE_MS) + 1

# Inlined, because a call that passes arrays costs more than these functions do.
_inlined = njit(cache=True, inline="always")


@_inlined
def _span(times: Ints, spans: Ints, variable: int, clock_ms: int) -> tuple[int, int]:
    """A variable's rows of the last 96 h. The window holds a few hours more, by an amount that varies."""
    start, stop = spans[variable, 0], spans[variable, 1]
    while start < stop and clock_ms - times[start] > WINDOW_MS:
        start += 1
    return start, stop


@_inlined
def _row_at(times: Ints, start: int, stop: int, time_ms: int) -> int:
    """The last row at or before a time, or `start - 1`."""
    while start < stop:
        middle = (start + stop) // 2
        start, stop = (middle + 1, stop) if times[middle] <= time_ms else (start, middle)
    return start - 1


@_inlined
def _smoothed(times: Ints, values: Floats, start: int, row: int, scratch: Floats) -> float:
    """The median of the 30 minutes that end at a row."""
    count = 0
    while row - count >= start and count < _MOST_SLOTS and times[row] - times[row - count] < SMOOTHING_MS:
        value, at = values[row - count], count
        while at and scratch[at - 1] > value:
            scratch[at] = scratch[at - 1]
            at -= 1
        scratch[at] = value
        count += 1
    return float(scratch[(count - 1) // 2] + scratch[count // 2]) / 2


@_inlined
def _signals(times: Ints, values: Floats, spans: Ints, clock_ms: int, out: Features) -> None:
    scratch = np.empty(_MOST_SLOTS)
    for number, variable in enumerate(_SIGNAL_IDS):
        start, stop = _span(times, spans, variable, clock_ms)
        if start == stop:
            continue
        at, row, level, recent, earlier, total = _PER_SIGNAL * number, stop - 1, 0.0, 0.0, 0.0, 0.0
        lowest, highest = np.inf, -np.inf
        for lag_h in LAGS_H:
            row = _row_at(times, start, row + 1, times[stop - 1] - lag_h * HOUR_MS)
            if row >= start:  # before the first value, the oldest level found stands in
                level = np.rint(_smoothed(times, values, start, row, scratch) * _STEPS[number]) / _STEPS[number]
            total, lowest, highest = total + level, min(lowest, level), max(highest, level)
            if lag_h <= 2:
                recent += level
            elif lag_h <= 8:
                earlier += level
            if lag_h == 0 or lag_h == 6:
                out[at + lag_h // 6], out[at + 5] = level, highest - lowest
        out[at + 2], out[at + 3], out[at + 4] = recent / 3, total / len(LAGS_H), (recent - earlier) / 3
        out[at + 6] = highest - lowest


@_inlined
def _oxygen_at(
    times: Ints, values: Floats, fio2s: tuple[int, int], flows: tuple[int, int], time_ms: int
) -> tuple[float, float, int]:
    """(FiO2, the flow that it was estimated from or NaN, when it was charted). A later low flow replaces an FiO2."""
    fio2, flow = _row_at(times, fio2s[0], fio2s[1], time_ms), _row_at(times, flows[0], flows[1], time_ms)
    if flow >= flows[0] and (
        fio2 < fio2s[0] or (values[flow] <= MAX_LOW_FLOW_L_MIN and times[flow] > times[fio2] + HOUR_MS)
    ):
        return np.rint(21 + 3 * min(values[flow], MAX_LOW_FLOW_L_MIN)) / 100, values[flow], times[flow]
    if fio2 >= fio2s[0]:
        return np.rint(values[fio2] * 100) / 100, np.nan, times[fio2]
    return np.nan, np.nan, NEVER_MS


@_inlined
def _oxygenation(times: Ints, values: Floats, spans: Ints, clock_ms: int, out: Features) -> None:
    fio2s, flows = _span(times, spans, _FIO2, clock_ms), _span(times, spans, _FLOW, clock_ms)
    fio2, flow, charted_ms = _oxygen_at(times, values, fio2s, flows, clock_ms)
    out[_AT_OXYGEN + 3] = _age_h(times[fio2s[1] - 1] if fio2s[0] < fio2s[1] else NEVER_MS, clock_ms)
    if charted_ms != NEVER_MS:
        out[_AT_OXYGEN], out[_AT_OXYGEN + 4] = fio2, flow
        out[_AT_SF] = out[_AT_SPO2_MEAN] / fio2
        out[_AT_SF + 1] = out[_AT_SF] / out[_AT_RESP_MEAN]
        # Past the charting interval the lags stop sliding, or a lost feed would drag the mean to the last value.
        anchor_ms, total = min(clock_ms, charted_ms + CHARTED_EVERY_H * HOUR_MS), fio2
        for lag_h in (2, 4, 6):
            then = _oxygen_at(times, values, fio2s, flows, anchor_ms - lag_h * HOUR_MS)
            if then[2] != NEVER_MS:
                fio2, flow = then[0], then[1]
            total += fio2
        out[_AT_OXYGEN + 1], out[_AT_OXYGEN + 2], out[_AT_OXYGEN + 5] = fio2, total / 4, flow

    start, stop = _span(times, spans, _PAO2, clock_ms)
    count, total, lowest, newest_ms = 0, 0.0, np.inf, NEVER_MS
    if start < stop:
        out[_AT_PF] = values[stop - 1]
    for row in range(stop - 1, start - 1, -1):
        if count and newest_ms - times[row] >= LONG_AGO_H * HOUR_MS:
            break
        fio2, _, charted_ms = _oxygen_at(times, values, fio2s, flows, times[row])
        if times[row] - charted_ms <= CHARTED_EVERY_H * HOUR_MS:
            ratio = values[row] / fio2
            if count < 2:
                out[_AT_PF + 1 + count] = ratio
            count, total, lowest, newest_ms = count + 1, total + ratio, min(lowest, ratio), max(newest_ms, times[row])
    if count:
        out[_AT_PF + 3], out[_AT_PF + 4] = lowest, total / count


@_inlined
def _age_h(charted_ms: int, clock_ms: int) -> float:
    return min(max((clock_ms - charted_ms) / HOUR_MS, CHARTED_EVERY_H), LONG_AGO_H)


@_inlined
def _support(times: Ints, values: Floats, spans: Ints, clock_ms: int, out: Features) -> None:
    """Support is a PEEP of 5 or more, or ventilation by tube or mask."""
    first_ms, on_ms, off_ms = clock_ms - FIRST_DAYS_H * HOUR_MS, NEVER_MS, NEVER_MS
    began = False
    for variable in (_PEEP, _VENTILATED, _NIV):
        start, stop = _span(times, spans, variable, clock_ms)
        if start == stop:
            continue
        least = 4.5 if variable == _PEEP else 1.0  # a measured PEEP of 5 wavers
        if variable == _PEEP:
            out[_AT_SUPPORT] = np.rint(values[stop - 1])
        if values[stop - 1] >= least:
            on_ms = max(on_ms, times[stop - 1])
        elif variable == _VENTILATED:
            off_ms = times[stop - 1]
        for row in range(start, stop):
            if values[row] >= least:
                first_ms, began = min(first_ms, times[row]) if began else times[row], True
                break
    out[_AT_SUPPORT + 1] = _age_h(on_ms if on_ms >= off_ms else NEVER_MS, clock_ms)
    out[_AT_SUPPORT + 2] = min((clock_ms - first_ms) / HOUR_MS, FIRST_DAYS_H)


@_inlined
def _gases(times: Ints, spans: Ints, clock_ms: int, out: Features) -> None:
    """How closely the team is watching. Some feeds carry only a gas's PaCO2."""
    out[_AT_GASES], out[_AT_GASES + 1 : _AT_GASES + 4] = FIRST_DAYS_H, 0
    for variable in (_PAO2, _PACO2):
        start, stop = spans[variable, 0], spans[variable, 1]
        if start < stop:
            out[_AT_GASES] = min(out[_AT_GASES], (clock_ms - times[stop - 1]) / HOUR_MS)
            for number, span_h in enumerate((3, 6, 12)):
                count = stop - 1 - _row_at(times, start, stop, clock_ms - span_h * HOUR_MS)
                out[_AT_GASES + 1 + number] = max(out[_AT_GASES + 1 + number], count)


@_inlined
def _fill(
    times: Ints, values: Floats, spans: Ints, latest: Features, clock_ms: int, hours_in_unit: float, out: Features
) -> None:
    _signals(times, values, spans, clock_ms, out)
    for number, variable in enumerate(_RESULT_IDS):
        if latest[variable, 1] <= WINDOW_MS / HOUR_MS:
            out[_AT_RESULTS + number] = latest[variable, 0]
    _oxygenation(times, values, spans, clock_ms, out)
    _support(times, values, spans, clock_ms, out)
    _gases(times, spans, clock_ms, out)
    out[_AT_FACTS], out[_AT_FACTS + 1] = latest[AGE, 0], latest[WEIGHT, 0]
    out[_AT_FACTS + 2] = latest[WEIGHT, 0] / (latest[HEIGHT, 0] / 100) ** 2
    if np.isnan(hours_in_unit):  # no admission was sent, so the oldest value marks it
        hours_in_unit = 0.0
        for variable in range(len(spans)):
            if spans[variable, 0] < spans[variable, 1]:
                hours_in_unit = max(hours_in_unit, (clock_ms - times[spans[variable, 0]]) / HOUR_MS)
    out[_AT_FACTS + 3] = min(max(hours_in_unit, 0), WINDOW_MS / HOUR_MS)
    charting(times, values, spans, latest, out[_AT_FACTS + 4 :])


@njit(cache=True, error_model="numpy")
def _kernel(
    times: Ints, values: Floats, spans: Ints, latest: Features, clocks_ms: Ints, hours_in_unit: Floats
) -> Features:
    out = np.full((len(clocks_ms), _WIDTH), np.nan, np.float32)
    for at, clock_ms in enumerate(clocks_ms):
        _fill(times, values, spans[at], latest[at], clock_ms, hours_in_unit[at], out[at])
    return out


TRENDS = FeatureSet("trends", _FEATURES, _kernel, describe, background=("gases", "build", "age", "admission"))
