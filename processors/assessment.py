"""What the patient agent concludes at one instant, and hands to the fusion agent."""

from collections.abc import Callable
from typing import TypeAlias

from msgspec import Struct

from ardswatch.processors.events import Imaging, Location
from ardswatch.processors.hypoxaemia import Hypoxaemia
from ardswatch.processors.oxygenation import Verdict
from ardswatch.processors.records import Status
from ardswatch.processors.ventilation import Breaths
from ardswatch.processors.window import Window


class Detection(Struct, frozen=True, array_like=True, gc=False):
    """A site's trained detector's view. While `onset_ms` is set and `over` is not, an `ards` episode is open."""

    probability: float
    onset_ms: int | None = None
    over: bool = False
    memory: bytes = b""  # whatever the detector must recall once the window has moved on


class Assessment(Struct, array_like=True, gc=False, tag="assessment"):
    patient: str
    authority: str
    position: int  # grows with each of a patient's assessments, and is the same when one is made again
    time_ms: int  # when the inputs were known
    clock_ms: int  # the patient's event time
    wall_ms: int
    replay: bool
    status: Status
    stay: int  # counts the patient's readmissions
    location: Location | None
    admitted_ms: int | None
    oxygen_since_ms: int | None
    newest_ms: tuple[int | None, int | None, int | None]  # vitals, breathing support, blood gas
    verdict: Verdict | None  # the latest
    episodes: tuple[Hypoxaemia, ...]
    studies: tuple[Imaging, ...]
    breaths: Breaths | None
    detection: Detection | None
    latest: bytes  # read it with `features.latest.read`
    features: bytes  # float32, empty unless the status is `ok`
    forgotten: bool = False  # the patient's state is gone, so the fusion agent's can go
    risk: float | None = None
    risk_sf: float | None = None
    model: str = ""


Detector: TypeAlias = Callable[[Window, Assessment], Detection | None]
"""Given the window and an assessment that still holds the previous detection, gives the new one."""
