"""Rows of the event table, as JSON objects."""

from typing import Any

import msgspec
from msgspec import Struct

from ardswatch.processors.events import CORRECTED, FINAL, PRELIMINARY, RETRACTED, Reading
from ardswatch.processors.variables import BY_NAME
from ardswatch.streams.formats.cache import Cache
from ardswatch.streams.formats.clock import iso_ms
from ardswatch.streams.formats.codes import OWN_SYSTEM
from ardswatch.streams.formats.gathering import Gathering
from ardswatch.streams.formats.identity import Identifier, identify
from ardswatch.streams.formats.mapping import Coding, Plan, make_plan
from ardswatch.streams.formats.outcome import Decoded, Dropped, Unusable, unless_hopeless
from ardswatch.streams.formats.profiles import Profiles
from ardswatch.streams.formats.values import read_values

_STATUSES = {"": FINAL, "final": FINAL, "preliminary": PRELIMINARY, "corrected": CORRECTED, "retracted": RETRACTED}


class _Row(Struct, gc=False):
    time: str
    variable: str
    patient: str | int | None = None
    value: float | str | bool | None = None
    authority: str | None = None
    unit: str | None = None
    received: str | None = None
    status: str | None = None


class RowReader:
    def __init__(self, profiles: Profiles) -> None:
        self._profiles = profiles
        self._profile = profiles.match("rows")
        self._plans = Cache(self._plan)

    def plans(self) -> list[tuple[str, Plan]]:
        return [(self._profile.name, plan) for plan in self._plans.values()]

    def read(self, objects: list[dict[str, Any]], received_ms: int) -> Decoded:
        profile, dropped = self._profile, []
        gathering = Gathering(profile, received_ms)
        for fields in objects:
            try:
                row = msgspec.convert({key.strip().lower(): value for key, value in fields.items()}, _Row)
            except msgspec.ValidationError as error:
                dropped.append(Dropped("malformed", detail=f"neither FHIR nor a row of an event table: {error}"))
                continue
            plan = self._plans[row.variable, row.unit or ""]
            patient = "" if row.patient is None else str(row.patient)
            try:
                if not (identity := identify(self._profiles, profile, [Identifier(patient, [row.authority or ""])])):
                    raise Unusable("no_patient")
                time_ms = iso_ms(row.time, profile, received_ms)
                known_ms = iso_ms(row.received, profile, 0) if row.received and not gathering.is_live else time_ms
                gathering.add(identity, max(time_ms, known_ms), self._readings(row, plan, time_ms))
            except Unusable as unusable:
                dropped.append(plan.dropped(unusable.cause, unusable.detail))
        return unless_hopeless(Decoded(profile.name, gathering.events(), dropped))

    def _readings(self, row: _Row, plan: Plan, time_ms: int) -> list[Reading]:
        status = _STATUSES.get((row.status or "").strip().lower())
        if status is None:
            raise Unusable("malformed", f"status must be one of: {', '.join(filter(None, _STATUSES))}")
        return read_values(self._profile, plan, ["" if row.value is None else str(row.value)], time_ms, status)

    def _plan(self, key: tuple[str, str]) -> Plan:
        name, unit = key[0].strip().lower(), key[1]
        return make_plan(self._profile, [Coding(name, system=OWN_SYSTEM if name in BY_NAME else "")], [unit])
