"""The breathing support in force at a time."""

from ardswatch.processors.definitions import MIN_HIGH_FLOW_L_MIN, MIN_PEEP_CMH2O, Support, fio2_from_flow
from ardswatch.processors.times import HOUR_MS, NEVER_MS
from ardswatch.processors.variables import ID
from ardswatch.processors.window import PAIRING_MS, Window

FIO2_MAX_AGE_MS = 4 * HOUR_MS
_MAX_LOW_FLOW_L_MIN = 15
_FIO2, _PEEP, _FLOW = ID["fio2"], ID["peep"], ID["o2_flow"]
_DEVICES = _VENTILATED, _NIV, _HIGH_FLOW = ID["ventilated"], ID["niv"], ID["high_flow"]  # most support first


def _in_use(window: Window, device: int, time_ms: int) -> bool:
    flag = window.latest(device, time_ms, PAIRING_MS)
    return flag is not None and flag[1] == 1


def _stepped_down_ms(window: Window, time_ms: int, devices: tuple[int, ...]) -> int:
    """When one of the devices was last taken off with no stronger one in its place."""
    stepped_down_ms = NEVER_MS
    for strength, device in enumerate(devices):
        off_ms = None
        for flag_ms, on in reversed(window.between(device, time_ms - 2 * PAIRING_MS, time_ms)):
            if not on:
                off_ms = flag_ms
            elif off_ms is not None:
                if not any(_in_use(window, stronger, off_ms) for stronger in devices[:strength]):
                    stepped_down_ms = max(stepped_down_ms, off_ms)
                break
    return stepped_down_ms


def fio2_at(window: Window, time_ms: int, estimate: bool = False) -> tuple[int, float] | None:
    """The (time, FiO2) of the device in use. With `estimate`, a later low flow of oxygen stands in."""
    fio2 = window.latest(_FIO2, time_ms, FIO2_MAX_AGE_MS)
    flow = window.latest(_FLOW, time_ms, FIO2_MAX_AGE_MS) if estimate else None
    if flow and flow[1] <= _MAX_LOW_FLOW_L_MIN and (fio2 is None or flow[0] > fio2[0]):
        fio2 = flow[0], fio2_from_flow(flow[1])
    return fio2 if fio2 and fio2[0] >= _stepped_down_ms(window, time_ms, _DEVICES) else None


def support_at(window: Window, time_ms: int) -> tuple[Support, tuple[int, float] | None]:
    """The kind of support, and the (time, PEEP) that it rests on."""
    peep = window.latest(_PEEP, time_ms, PAIRING_MS)
    ventilated = window.latest(_VENTILATED, time_ms, PAIRING_MS)
    invasive = ventilated is not None and ventilated[1] == 1
    by_mask = not invasive and _in_use(window, _NIV, time_ms)
    if peep:
        extubated = ventilated is not None and not invasive and not by_mask and ventilated[0] > peep[0]
        if extubated or (not invasive and peep[0] < _stepped_down_ms(window, time_ms, (_VENTILATED, _NIV))):
            peep = None
    if peep and peep[1] >= MIN_PEEP_CMH2O:
        return ("non_invasive" if by_mask or (ventilated and not invasive) else "invasive"), peep
    if not peep and invasive:
        return "invasive", None
    if not invasive and _in_use(window, _HIGH_FLOW, time_ms):
        flow = window.latest(_FLOW, time_ms, PAIRING_MS)
        return ("unknown" if flow is None else "high_flow" if flow[1] >= MIN_HIGH_FLOW_L_MIN else "less"), None
    return ("less" if peep or (ventilated and not by_mask) else "unknown"), peep


def shows_need_for_oxygen(variable: int, value: float) -> bool:
    return value > 0.21 if variable == _FIO2 else value > 0
