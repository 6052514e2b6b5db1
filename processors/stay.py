"""What is known of a patient apart from the window: the stay's ends, the build, and what was concluded."""

import math

from msgspec import Struct, field

from ardswatch.processors.assessment import Detection
from ardswatch.processors.events import RETRACTED, Location, Reading
from ardswatch.processors.features.latest import BUILD
from ardswatch.processors.hypoxaemia import History
from ardswatch.processors.records import Status
from ardswatch.processors.studies import Studies
from ardswatch.processors.times import NEVER_MS


class Facts(Struct, array_like=True):
    """The newest age, sex, height and weight, as (time_ms, status, value) by variable."""

    newest: dict[int, tuple[int, int, float]] = field(default_factory=dict)
    build: tuple[float, ...] = (math.nan,) * len(BUILD)  # the four values as the kernels take them

    def add(self, time_ms: int, variable: int, value: float, status: int) -> bool:
        """True if the value changed."""
        old = self.newest.get(variable)
        new = (time_ms, status, math.inf if status == RETRACTED else value)
        if old and new <= old:
            return False
        self.newest[variable] = new
        if old and old[2] == new[2]:
            return False
        self.build = tuple(math.nan if (fact := self.get(each)) is None else float(fact) for each in BUILD)
        return True

    def readings(self) -> list[Reading]:
        standing = ((variable, *fact) for variable, fact in self.newest.items() if fact[1] != RETRACTED)
        return [(time_ms, variable, value, status, 0) for variable, time_ms, status, value in standing]

    def get(self, variable: int) -> float | None:
        fact = self.newest.get(variable)
        return fact[2] if fact and fact[1] != RETRACTED else None


class Stay(Struct):
    number: int = 0
    floor_ms: int = NEVER_MS  # earlier data belongs to an earlier stay
    clock_ms: int = NEVER_MS
    admitted_ms: int | None = None
    admitted_again_ms: int | None = None  # a later admission, whose discharge before it may still be on its way
    discharged_ms: int | None = None
    oxygen_since_ms: int | None = None
    location: Location | None = None
    history: History = field(default_factory=History)
    studies: Studies = field(default_factory=Studies)
    detection: Detection | None = None


class PatientState(Struct):
    """All that is stored of a patient, apart from the window's rows."""

    patient: str
    authority: str
    stay: Stay = field(default_factory=Stay)
    facts: Facts = field(default_factory=Facts)
    cancelled: list[tuple[int, int]] = field(default_factory=list)  # (variable, time_ms) of withdrawn stay marks
    merged_into: tuple[str, str] | None = None
    absorbed: list[str] = field(default_factory=list)
    position: int = -1  # in the log, of the last entry applied
    assessed: int = -1  # the last assessment's position
    known_ms: int = NEVER_MS
    heard_ms: int = 0  # the wall clock when something new last arrived
    watched_ms: int = 0  # and when the bedside last spoke, which a slow lab or a report does not count as
    replay: bool = False
    instant_ms: int | None = None  # the open instant, if an assessment is due when it closes
    scored_slot: int = NEVER_MS
    status: Status | None = None  # as last announced
