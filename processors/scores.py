"""Bedside scores that forecasts are compared with. Each takes the values at hand by name, in canonical units.

An item that is not given earns no points, and is named in `missing`. Consciousness is read from the Glasgow coma score.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from ardswatch.processors.definitions import fio2_from_flow

Values: TypeAlias = Mapping[str, float]
_Bands: TypeAlias = tuple[Sequence[float], Sequence[int]]
"""Each band's highest value, and one more number of points than that."""


class Score(NamedTuple):
    points: float
    missing: tuple[str, ...]


_NEWS2: dict[str, _Bands] = {
    "resp_rate": ((8, 11, 20, 24), (3, 1, 0, 2, 3)),
    "spo2": ((91, 93, 95), (3, 2, 1, 0)),
    "sbp": ((90, 100, 110, 219), (3, 2, 1, 0, 3)),
    "heart_rate": ((40, 50, 90, 110, 130), (3, 1, 0, 1, 2, 3)),
    "temperature": ((35, 36, 38, 39), (3, 1, 0, 1, 2)),
    "gcs": ((14,), (3, 0)),
}
_MEWS: dict[str, _Bands] = {
    "sbp": ((70, 80, 100, 199), (3, 2, 1, 0, 2)),
    "heart_rate": ((40, 50, 100, 110, 129), (2, 1, 0, 1, 2, 3)),
    "resp_rate": ((8, 14, 20, 29), (2, 0, 1, 2, 3)),
    "temperature": ((34.9, 38.4), (2, 0, 2)),
    "gcs": ((3, 8, 13), (3, 2, 1, 0)),  # unresponsive, pain, voice, alert
}
LIPS_HISTORY = {
    "shock": 2,
    "aspiration": 2,
    "pneumonia": 1.5,
    "sepsis": 1,
    "spine_surgery": 1,
    "acute_abdomen": 2,
    "cardiac_surgery": 2.5,
    "aortic_surgery": 3.5,
    "emergency_surgery": 1.5,
    "brain_injury": 2,
    "smoke_inhalation": 2,
    "near_drowning": 2,
    "lung_contusion": 1.5,
    "multiple_fractures": 1.5,
    "alcohol_abuse": 1,
    "chemotherapy": 1,
    "diabetes": -1,  # only with sepsis
}
"""The items of LIPS that no feed carries. Give them as 1 or 0."""


def news2(values: Values) -> Score:
    """National Early Warning Score 2, on SpO2 scale 1 (Royal College of Physicians, 2017).

    >>> news2(dict(resp_rate=22, spo2=93, o2_flow=2, sbp=105, heart_rate=112, temperature=38.4))
    Score(points=10, missing=('gcs',))
    """
    fio2 = _fio2(values)
    return _total(_banded(_NEWS2, values) | {"oxygen": None if fio2 is None else 2 * (fio2 > 0.215)})


def mews(values: Values) -> Score:
    """Modified Early Warning Score (Subbe et al., QJM 2001;94:521).

    >>> mews(dict(sbp=85, heart_rate=130, resp_rate=30, temperature=38.5, gcs=12))
    Score(points=10, missing=())
    """
    return _total(_banded(_MEWS, values))


def sirs(values: Values) -> Score:
    """Criteria of the systemic inflammatory response syndrome, without band forms (Bone et al., Chest 1992;101:1644).

    >>> sirs(dict(temperature=38.1, heart_rate=90, paco2=30))
    Score(points=2, missing=('wbc',))
    """
    breathing = [_outside(values, "resp_rate", high=20), _outside(values, "paco2", low=32)]
    return _total(
        {
            "temperature": _outside(values, "temperature", 36, 38),
            "heart_rate": _outside(values, "heart_rate", high=90),
            "resp_rate": None if breathing == [None, None] else any(breathing),
            "wbc": _outside(values, "wbc", 4, 12),
        }
    )


def lips(values: Values) -> Score:
    """Lung Injury Prediction Score (Gajic et al., Am J Respir Crit Care Med 2011;183:462).

    >>> score = lips(dict(fio2=0.5, resp_rate=32, spo2=94, ph=7.4, pneumonia=1, diabetes=1))
    >>> score.points, score.missing[:3]
    (6.0, ('albumin', 'bmi', 'shock'))
    """
    if "height" in values and "weight" in values:
        values = {**values, "bmi": values["weight"] / (values["height"] / 100) ** 2}
    oxygen = [_outside(values, "fio2", high=0.35), _outside(values, "o2_flow", high=4)]
    items: dict[str, float | None] = {
        "oxygen": None if oxygen == [None, None] else 2 * any(oxygen),
        "resp_rate": _outside(values, "resp_rate", high=30, points=1.5),
        "spo2": _outside(values, "spo2", low=95),
        "ph": _outside(values, "ph", low=7.35, points=1.5),
        "albumin": _outside(values, "albumin", low=3.5),
        "bmi": _outside(values, "bmi", high=30),
    }
    items |= {name: points * values[name] if name in values else None for name, points in LIPS_HISTORY.items()}
    if items["diabetes"] and not values.get("sepsis"):
        items["diabetes"] = 0
    return _total(items)


def rox(values: Values) -> float | None:
    """S/F over respiratory rate, where lower is worse (Roca et al., Am J Respir Crit Care Med 2019;199:1368).

    >>> rox(dict(spo2=90, fio2=0.6, resp_rate=30)), rox(dict(spo2=90, resp_rate=30))
    (5.0, None)
    """
    fio2 = _fio2(values)
    if fio2 is None or "spo2" not in values or "resp_rate" not in values:
        return None
    return values["spo2"] / fio2 / values["resp_rate"]


def _fio2(values: Values) -> float | None:
    return values.get("fio2", fio2_from_flow(values["o2_flow"]) if "o2_flow" in values else None)


def _outside(values: Values, name: str, low: float = 0, high: float = float("inf"), points: float = 1) -> float | None:
    return points * (not low <= values[name] <= high) if name in values else None


def _banded(chart: Mapping[str, _Bands], values: Values) -> dict[str, float | None]:
    """The charts are in whole numbers, and in tenths of a degree."""
    return {
        name: points[bisect_left(highest, round(values[name], int(name == "temperature")))] if name in values else None
        for name, (highest, points) in chart.items()
    }


def _total(items: Mapping[str, float | None]) -> Score:
    missing = tuple([name for name, points in items.items() if points is None])
    return Score(sum(filter(None, items.values())), missing)
