"""The canonical variables: what each is called, its unit, and the values that a living patient can have."""

from enum import Enum, auto
from typing import NamedTuple


class Cadence(Enum):
    """How a variable arrives, which decides how the window keeps it."""

    SIGNAL = auto()  # a device may send it every second
    SETTING = auto()  # holds until it is changed, and may be repeated every second
    RESULT = auto()  # each value counts
    FACT = auto()  # holds for the whole stay
    MARK = auto()  # one end of a stay
    FINDING = auto()  # what a film or a report showed


class Variable(NamedTuple):
    id: int
    name: str
    label: str
    unit: str
    low: float
    high: float
    cadence: Cadence


_SIGNAL, _SETTING, _RESULT, _FACT, _MARK, _FINDING = Cadence

# A variable's position is its id in topics and stored state, so this table only ever grows at its end.
_TABLE = (
    ("heart_rate", "heart rate", "/min", 10, 300, _SIGNAL),
    ("resp_rate", "respiratory rate", "/min", 1, 100, _SIGNAL),
    ("spo2", "SpO2", "%", 40, 100, _SIGNAL),
    ("sbp", "systolic pressure", "mmHg", 20, 320, _SIGNAL),
    ("dbp", "diastolic pressure", "mmHg", 5, 250, _SIGNAL),
    ("map", "mean arterial pressure", "mmHg", 10, 280, _SIGNAL),
    ("temperature", "temperature", "°C", 24, 45, _SIGNAL),
    ("vent_resp_rate", "ventilator rate", "/min", 0, 100, _SIGNAL),
    ("plateau_pressure", "plateau pressure", "cmH2O", 1, 80, _SIGNAL),
    ("peak_pressure", "peak pressure", "cmH2O", 1, 120, _SIGNAL),
    ("mean_airway_pressure", "mean airway pressure", "cmH2O", 0, 60, _SIGNAL),
    ("tidal_volume", "tidal volume", "mL", 20, 2500, _SIGNAL),
    ("minute_volume", "minute volume", "L/min", 0.1, 60, _SIGNAL),
    ("fio2", "FiO2", "fraction", 0.21, 1, _SETTING),
    ("peep", "PEEP", "cmH2O", 0, 40, _SETTING),
    ("o2_flow", "oxygen flow", "L/min", 0, 100, _SETTING),
    ("ventilated", "invasive ventilation", "flag", 0, 1, _SETTING),
    ("niv", "non-invasive ventilation", "flag", 0, 1, _SETTING),
    ("high_flow", "high-flow oxygen", "flag", 0, 1, _SETTING),
    ("ecmo", "ECMO", "flag", 0, 1, _SETTING),
    ("pao2", "PaO2", "mmHg", 20, 800, _RESULT),
    ("paco2", "PaCO2", "mmHg", 5, 250, _RESULT),
    ("ph", "pH", "pH", 6.3, 8, _RESULT),
    ("sao2", "SaO2", "%", 20, 100, _RESULT),
    ("lactate", "lactate", "mmol/L", 0, 40, _RESULT),
    ("bicarbonate", "bicarbonate", "mmol/L", 1, 70, _RESULT),
    ("sodium", "sodium", "mmol/L", 90, 200, _RESULT),
    ("potassium", "potassium", "mmol/L", 1, 12, _RESULT),
    ("creatinine", "creatinine", "mg/dL", 0.05, 35, _RESULT),
    ("bun", "urea nitrogen", "mg/dL", 0.5, 300, _RESULT),
    ("glucose", "glucose", "mg/dL", 5, 2500, _RESULT),
    ("bilirubin", "bilirubin", "mg/dL", 0, 90, _RESULT),
    ("albumin", "albumin", "g/dL", 0.5, 7, _RESULT),
    ("hemoglobin", "haemoglobin", "g/dL", 1, 25, _RESULT),
    ("hematocrit", "haematocrit", "%", 4, 75, _RESULT),
    ("wbc", "white cell count", "10^9/L", 0, 600, _RESULT),
    ("platelets", "platelets", "10^9/L", 0, 3000, _RESULT),
    ("procalcitonin", "procalcitonin", "ng/mL", 0, 2000, _RESULT),
    ("bnp", "BNP", "pg/mL", 0, 100_000, _RESULT),
    ("gcs", "Glasgow coma score", "score", 3, 15, _RESULT),
    ("urine_output", "urine output", "mL", 0, 20_000, _RESULT),
    ("age", "age", "years", 0, 120, _FACT),
    ("male", "male sex", "flag", 0, 1, _FACT),
    ("height", "height", "cm", 40, 260, _FACT),
    ("weight", "weight", "kg", 1, 500, _FACT),
    ("admitted", "admission", "flag", 1, 1, _MARK),
    ("discharged", "discharge", "flag", 1, 1, _MARK),
    ("film_bilateral", "bilateral opacities on a film", "probability", 0, 1, _FINDING),
    ("report_bilateral", "bilateral opacities in a report", "probability", 0, 1, _FINDING),
)

VARIABLES = tuple(Variable(position, *row) for position, row in enumerate(_TABLE))
BY_NAME = {variable.name: variable for variable in VARIABLES}
ID = {variable.name: variable.id for variable in VARIABLES}
CADENCES = tuple(variable.cadence for variable in VARIABLES)
