"""One sentence for each topic of the default features."""

from collections.abc import Callable, Mapping
from math import isnan
from typing import TypeAlias

from ardswatch.processors.features.words import amount, course, duration, level

Values: TypeAlias = Mapping[str, float]

_NOTABLE_CHANGE = {"spo2": 2, "resp_rate": 4, "heart_rate": 10, "temperature": 0.5, "sbp": 15, "map": 10}
_NOTABLE_PF_CHANGE = 20
_RECENT_H, _LONG_AGO_H, _FIRST_DAYS_H = 6, 24, 48


def describe(topic: str, values: Values) -> str | None:
    if topic in _SENTENCES:
        return _SENTENCES[topic](values)
    return _signal(topic, values) if topic in _NOTABLE_CHANGE else level(topic, values[topic])


def _signal(name: str, values: Values) -> str | None:
    words = course(name, values[f"{name}_6h_ago"], values[name], _NOTABLE_CHANGE[name])
    mean = values[f"{name}_mean_24h"]
    if words and words == level(name, values[name]):
        if abs(mean - values[name]) >= _NOTABLE_CHANGE[name]:
            return f"{words}, and averaged {amount(name, mean)} over the last day"
        if (spread := values[f"{name}_spread_6h"]) >= 2 * _NOTABLE_CHANGE[name]:
            return f"{words}, and varied by {amount(name, spread)} in 6 h"
    return words


def _oxygen(values: Values) -> str | None:
    if not isnan(values["o2_flow"]):
        return course("o2_flow", values["o2_flow_6h_ago"], values["o2_flow"], 1)
    fio2, age_h = values["fio2"], values["fio2_age_h"]
    if age_h > _RECENT_H and not isnan(fio2):
        when = "a day or more" if age_h >= _LONG_AGO_H else duration(age_h)
        return f"FiO2 was {amount('fio2', fio2)} when last charted, {when} ago"
    if not isnan(flow := values["o2_flow_6h_ago"]):
        return f"oxygen went from {amount('o2_flow', flow)} to an FiO2 of {amount('fio2', fio2)} in 6 h"
    return course("fio2", values["fio2_6h_ago"], fio2, 0.05)


def _support(values: Values) -> str | None:
    age_h, began_h, peep = values["support_age_h"], values["support_began_h"], values["peep"]
    if age_h >= _LONG_AGO_H:
        return None if began_h >= _FIRST_DAYS_H else f"ventilator support began {duration(began_h)} ago and has stopped"
    if age_h > _RECENT_H:
        return f"ventilator support was last charted {duration(age_h)} ago"
    # Longer ago there may have been an extubation since, so the start is left unsaid.
    words = (
        f"ventilator support began {duration(began_h)} ago"
        if began_h <= _RECENT_H
        else "the patient is on ventilator support"
    )
    return words if isnan(peep) else f"{words}, with PEEP {peep:.0f} cmH2O"


def _pf(values: Values) -> str | None:
    now, before, lowest = values["pf"], values["pf_before"], values["pf_lowest_24h"]
    if isnan(now):
        return level("pao2", values["pao2"])
    if before - now >= _NOTABLE_PF_CHANGE:
        return f"P/F fell from {before:.0f} to {now:.0f} mmHg"
    earlier = f", after a low of {lowest:.0f} within a day" if now - lowest >= _NOTABLE_PF_CHANGE else ""
    return f"the latest P/F is {now:.0f} mmHg{earlier}"


def _gases(values: Values) -> str | None:
    count, age_h = values["gases_12h"], values["gas_age_h"]
    if count and isnan(values["heart_rate"]) and isnan(values["fio2"]) and not isnan(values["pao2"]):
        return (
            f"a blood gas (PaO2 {amount('pao2', values['pao2'])}) has come with no vital signs or FiO2, as from theatre"
        )
    if count > 1:
        return f"{count:.0f} blood gases were drawn in 12 h"
    return None if age_h >= _FIRST_DAYS_H else f"a blood gas was drawn {duration(age_h)} ago"


def _sf(values: Values) -> str | None:
    if isnan(values["sf"]):
        return None
    rox = "" if isnan(values["rox"]) else f", and the ROX index {values['rox']:.1f}"
    return f"S/F over 3 h is {'' if isnan(values['o2_flow']) else 'about '}{values['sf']:.0f}{rox}"


def _build(values: Values) -> str | None:
    return level("weight", values["weight"]) if isnan(values["bmi"]) else f"body mass index is {values['bmi']:.0f}"


def _admission(values: Values) -> str | None:
    hours = values["hours_in_unit"]
    return None if hours >= _FIRST_DAYS_H else f"the stay began {duration(hours)} ago"


_SENTENCES: dict[str, Callable[[Values], str | None]] = {
    "oxygen": _oxygen,
    "support": _support,
    "pf": _pf,
    "gases": _gases,
    "sf": _sf,
    "build": _build,
    "admission": _admission,
}
