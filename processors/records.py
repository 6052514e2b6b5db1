"""The records that subscribers receive. Their JSON Schemas are generated from these classes."""

from datetime import datetime
from typing import Literal, TypeAlias

from msgspec import Struct

Status: TypeAlias = Literal["ok", "insufficient_data", "stale", "out_of_scope", "discharged", "merged", "expired"]
State: TypeAlias = Literal["met", "not_met", "unknown"]
Severity: TypeAlias = Literal["ungraded", "mild", "moderate", "severe"]
Kind: TypeAlias = Literal["early_warning", "oxygenation", "ards", "ventilation"]
Phase: TypeAlias = Literal["start", "escalate", "end", "withdraw"]
Priority: TypeAlias = Literal["low", "medium", "high"]


class Value(Struct, frozen=True, gc=False):
    """A measurement that a conclusion rests on."""

    variable: str
    value: float
    unit: str
    time: datetime


class Driver(Struct, frozen=True, gc=False):
    """A feature that pushed the risk up. `contribution` is its SHAP value, in log odds."""

    feature: str
    text: str
    contribution: float


class Evidence(Struct, frozen=True):
    """The values used, the features that drove the risk, and anything else that a clinician should know."""

    values: tuple[Value, ...] = ()
    drivers: tuple[Driver, ...] = ()
    notes: tuple[str, ...] = ()


class Criteria(Struct, frozen=True, gc=False):
    """The state of each criterion. Data cannot rule out a cardiac cause, so only a clinician settles `origin`."""

    timing: State
    imaging: State
    oxygenation: State
    origin: State


class InputAges(Struct, frozen=True, gc=False):
    """Seconds from the newest value of each kind to the record's `time`; null where the window has none."""

    vitals_s: int | None
    support_s: int | None
    gas_s: int | None
    imaging_s: int | None


class Review(Struct, frozen=True, gc=False):
    """A clinician's snooze or verdict. It lapses at `until`, or sooner if the patient gets worse."""

    kind: Literal["snooze", "cardiac_cause", "not_ards", "ards"]
    user: str
    until: datetime


class Risk(Struct, frozen=True, gc=False, kw_only=True):
    """One assessment of one patient. The risks are null unless `status` is `ok`.

    `severity` is that of the latest P/F or S/F, `onset` that of the stay's latest episode of hypoxaemia, and
    `acknowledged` lists the open episodes that a clinician has acknowledged.
    """

    schema: Literal[1] = 1
    patient: str
    authority: str
    unit: str | None
    bed: str | None
    time: datetime
    status: Status
    risk: float | None
    risk_sf: float | None
    fused_risk: float | None
    criteria: Criteria
    severity: Severity | None
    onset: datetime | None
    input_ages: InputAges
    replay: bool
    model: str
    review: Review | None = None
    acknowledged: tuple[str, ...] = ()


class Alert(Struct, frozen=True, kw_only=True):
    """One step in the life of an episode. Delivery is at least once, and a repeat has the same `id`.

    Page no one where `replay` (old data) or `silenced` (a snooze or a verdict) is true. An episode that is still
    open when neither holds any more is announced again, as `escalate`.
    """

    schema: Literal[1] = 1
    id: str
    episode: str
    patient: str
    authority: str
    unit: str | None
    bed: str | None
    time: datetime
    onset: datetime | None
    replay: bool
    kind: Kind
    phase: Phase
    priority: Priority
    severity: Severity | None
    silenced: bool
    summary: str
    evidence: Evidence
