"""File an event's content in a patient's window and stay, and tell how soon that calls for an assessment."""

import math
from typing import Final

from ardswatch.processors.events import CORRECTED, RETRACTED, Imaging, Location, Notice, Reading
from ardswatch.processors.stay import Facts, Stay
from ardswatch.processors.support import shows_need_for_oxygen
from ardswatch.processors.times import HOUR_MS
from ardswatch.processors.variables import CADENCES, ID, Cadence
from ardswatch.processors.window import SLOT_MS, WINDOW_MS, Window

# What was filed, as bits.
NEW: Final = 1  # anything: assess once per five-minute slot
URGENT: Final = 2  # a gas, a change of setting, a finding or a correction: assess when the instant closes
LATE_RESULT: Final = 4
FACT: Final = 8
MOVED: Final = 16
WATCHED: Final = 32  # a vital sign, setting or gas that is the patient's newest value

_SIGNAL, _SETTING, _RESULT, _FACT, _MARK, _FINDING = Cadence
_PAO2, _SPO2, _FILM = ID["pao2"], ID["spo2"], ID["film_bilateral"]
_REPEAT_MS = HOUR_MS
# Measured values waver by less than this, which is not a change of setting.
_JITTER = {ID["fio2"]: 0.025, ID["peep"]: 0.75, ID["o2_flow"]: 0.4}


def file_readings(readings: list[Reading], window: Window, stay: Stay, facts: Facts) -> int:
    """Also moves the stay's clock. Admissions and discharges are left to the caller."""
    filed, clock_ms, history, add = 0, stay.clock_ms, stay.history, window.add
    for time_ms, variable, value, status, source in readings:
        cadence = CADENCES[variable]
        if cadence is _SIGNAL:
            if not add(time_ms, variable, value, status, source):
                continue
            if variable == _SPO2 and time_ms < history.spo2_due_ms:
                history.spo2_due_ms = time_ms
        elif cadence is _SETTING:
            before = window.latest(variable, time_ms, WINDOW_MS)
            if not add(time_ms, variable, value, status, source):
                continue
            filed |= _setting_filed(window, stay, time_ms, variable, value, status, before)
        elif cadence is _RESULT:
            if not add(time_ms, variable, value, status, source):
                continue
            if variable == _PAO2:
                history.gases_due_ms = min(history.gases_due_ms, time_ms)
                filed |= URGENT
            elif time_ms < stay.clock_ms - SLOT_MS:
                filed |= LATE_RESULT
        else:
            if cadence is _FACT and facts.add(time_ms, variable, value, status):
                filed |= NEW | FACT
            elif cadence is _FINDING:
                probability = 0.0 if math.isnan(value) else value
                finding = Imaging(time_ms, "film" if variable == _FILM else "report", probability, status=status)
                filed |= file_notice(finding, stay)
            continue
        filed |= NEW if status < CORRECTED else NEW | URGENT
        if time_ms >= clock_ms:
            clock_ms = time_ms
            if cadence is not _RESULT or variable == _PAO2:
                filed |= WATCHED
    stay.clock_ms = clock_ms
    return filed


def file_notice(notice: Notice, stay: Stay) -> int:
    if notice.time_ms < stay.floor_ms:
        return 0
    if isinstance(notice, Imaging):
        return URGENT if stay.studies.add(notice) else 0
    if isinstance(notice, Location) and (stay.location is None or notice.time_ms >= stay.location.time_ms):
        before, stay.location = stay.location, notice
        return MOVED if before is None or (notice.unit, notice.bed) != (before.unit, before.bed) else 0
    return 0


def _setting_filed(
    window: Window, stay: Stay, time_ms: int, variable: int, value: float, status: int, before: tuple[int, float] | None
) -> int:
    history = stay.history
    if time_ms < history.gases_due_ms:
        history.gases_due_ms = time_ms
    is_earliest = stay.oxygen_since_ms is None or time_ms < stay.oxygen_since_ms
    if is_earliest and status != RETRACTED and shows_need_for_oxygen(variable, value):
        stay.oxygen_since_ms = time_ms

    altered = before is None or status >= CORRECTED
    if before and not altered and before[1] != value:
        now = window.latest(variable, time_ms, WINDOW_MS)  # a less preferred device changes nothing
        altered = now is None or abs(now[1] - before[1]) > _JITTER.get(variable, 0)
    if altered or (before and time_ms - before[0] >= _REPEAT_MS):
        history.spo2_due_ms = min(history.spo2_due_ms, time_ms)
    gases = window.times[_PAO2]
    return URGENT if altered or (gases and gases[-1] >= time_ms) else 0
