"""What the HTTP API takes and gives, besides the records of the topics."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from ardswatch.processors.episodes import LONGEST_SNOOZE_MS
from ardswatch.processors.records import Alert, Driver
from ardswatch.processors.times import MINUTE_MS
from ardswatch.streams.web.pulse import Trouble
from ardswatch.streams.web.ranking import Need, Patient


class Setting(Struct):
    """The server's clock, why the data may not be current, the user, and the risk at which a warning starts."""

    now: datetime
    troubles: list[Trouble]
    user: str
    may_act: bool
    threshold: float


class Patients(Setting):
    """`needs` and `total` count all who match, beyond this page. `units` gives each unit's patients with an alert."""

    units: dict[str, int]
    needs: dict[Need, int]
    total: int
    patients: list[Patient]


class Study(Struct):
    """A chest film or its report. `bilateral` is the film model's probability, or 1, 0.5 or 0 for a report."""

    time: datetime
    source: Literal["film", "report"]
    bilateral: float
    evidence: str | None
    cardiac_hint: str | None
    picture: str | None


class PatientInFull(Setting):
    """`drivers` explain the present risk. `studies` are those of this stay, newest first."""

    patient: Patient
    age: float | None
    male: bool | None
    admitted: datetime | None
    onsets: list[datetime]
    drivers: tuple[Driver, ...]
    studies: list[Study]


class Alerts(Struct):
    """Newest first. Give `next` as `before` to get the older ones; it is null on the last page."""

    alerts: list[Alert]
    next: int | None


class Wish(Struct, forbid_unknown_fields=True):
    """`acknowledge` needs the id of the open `alert` that the user saw, and `snooze` needs `minutes`."""

    kind: Literal["acknowledge", "snooze", "cardiac_cause", "not_ards", "ards", "clear"]
    alert: str | None = None
    minutes: Annotated[int, Meta(ge=1, le=LONGEST_SNOOZE_MS // MINUTE_MS)] | None = None


class Receipt(Struct):
    """The action is stored. The patient's record shows its effect once a worker has taken it."""

    id: str
