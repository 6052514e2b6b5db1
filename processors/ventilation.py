"""Lung-protective ventilation, by the ARDS Network's protocol (NEJM 2000;342:1301)."""

from statistics import median_low

from msgspec import Struct

from ardswatch.processors.oxygenation import Verdict
from ardswatch.processors.times import HOUR_MS, MINUTE_MS
from ardswatch.processors.variables import ID
from ardswatch.processors.window import PAIRING_MS, Window

MAX_TIDAL_ML_KG = 8
MAX_PLATEAU_CMH2O = 30
_MAX_AGE_MS = 4 * HOUR_MS
_STEADY_MS = 25 * MINUTE_MS
MIN_HEIGHT_CM = 120  # below this the formula is far outside what it was fitted on
_TIDAL, _PLATEAU, _VENTILATED = ID["tidal_volume"], ID["plateau_pressure"], ID["ventilated"]


class Breaths(Struct, frozen=True, array_like=True, gc=False):
    """The latest steady tidal volume and plateau pressure, each as (time_ms, value)."""

    tidal_ml: tuple[int, float] | None
    plateau_cmh2o: tuple[int, float] | None
    predicted_weight_kg: float | None

    @property
    def tidal_ml_kg(self) -> float | None:
        return self.tidal_ml[1] / self.predicted_weight_kg if self.tidal_ml and self.predicted_weight_kg else None

    @property
    def tidal_too_large(self) -> bool:
        return round(self.tidal_ml_kg or 0, 6) > MAX_TIDAL_ML_KG

    @property
    def plateau_too_high(self) -> bool:
        return self.plateau_cmh2o is not None and self.plateau_cmh2o[1] > MAX_PLATEAU_CMH2O


def predicted_body_weight_kg(height_cm: float, male: bool) -> float:
    """
    >>> round(predicted_body_weight_kg(175, male=True), 1), predicted_body_weight_kg(152.4, male=False)
    (70.6, 45.5)
    """
    return (50 if male else 45.5) + 0.91 * (height_cm - 152.4)


def reaches_proning_threshold(verdict: Verdict) -> bool:
    """PROSEVA's entry values (NEJM 2013;368:2159): P/F under 150, with FiO2 of 0.6 or more and PEEP of 5 or more."""
    return verdict.ratio == "pf" and verdict.value < 150 and verdict.fio2[1] >= 0.6 and verdict.support == "invasive"


def breaths_at(window: Window, time_ms: int, height_cm: float | None, male: float | None) -> Breaths | None:
    """None where the patient is known to be off the ventilator, or it has reported neither value."""
    tidal, plateau = _steady(window, _TIDAL, time_ms), _steady(window, _PLATEAU, time_ms)
    if not (tidal or plateau) or ((flag := window.latest(_VENTILATED, time_ms, PAIRING_MS)) and not flag[1]):
        return None
    if height_cm is None or height_cm < MIN_HEIGHT_CM or male is None:
        return Breaths(tidal, plateau, None)
    return Breaths(tidal, plateau, predicted_body_weight_kg(height_cm, bool(male)))


def _steady(window: Window, variable: int, time_ms: int) -> tuple[int, float] | None:
    """The median of the last few slots, so that one cough or sigh is not a setting."""
    last = window.latest(variable, time_ms, _MAX_AGE_MS)
    return last and (last[0], median_low(value for _, value in window.between(variable, last[0] - _STEADY_MS, last[0])))
