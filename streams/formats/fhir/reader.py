"""One FHIR resource or bundle to events."""

from contextlib import suppress
from typing import Any

from ardswatch.processors.events import CORRECTED, FINAL, PRELIMINARY, RETRACTED, Merge, Reading
from ardswatch.processors.variables import BY_NAME, Cadence
from ardswatch.streams.formats.cache import Cache
from ardswatch.streams.formats.chest import is_chest_imaging, is_headed_as_chest, report_notice
from ardswatch.streams.formats.clock import iso_ms
from ardswatch.streams.formats.codes import is_look_alike
from ardswatch.streams.formats.fhir.document import Directory, Document, Held, Person
from ardswatch.streams.formats.fhir.encounters import read_encounter
from ardswatch.streams.formats.fhir.reports import study_of, text_of
from ardswatch.streams.formats.fhir.resources import (
    DiagnosticReport,
    Encounter,
    Observation,
    Patient,
    Result,
    Specimen,
    Valued,
)
from ardswatch.streams.formats.gathering import Gathering
from ardswatch.streams.formats.identity import Identity
from ardswatch.streams.formats.mapping import Coding, Plan, make_plan
from ardswatch.streams.formats.outcome import Decoded, Dropped, Placed, Unusable, unless_hopeless
from ardswatch.streams.formats.profiles import Profile, Profiles
from ardswatch.streams.formats.specimens import specimen_of
from ardswatch.streams.formats.values import VOIDING_FLAGS, add_demographics, preferred, read_values

_STATUSES = {
    **dict.fromkeys(("preliminary", "partial"), PRELIMINARY),
    **dict.fromkeys(("final", "unknown", ""), FINAL),
    **dict.fromkeys(("amended", "corrected", "appended"), CORRECTED),
    **dict.fromkeys(("entered-in-error", "cancelled"), RETRACTED),
}
_VOIDING = {*VOIDING_FLAGS, "INVALID", "QUESTIONABLE", "DEMO-DATA", "TEST-DATA", "CALIBRATION-ONGOING"}
_MOST_SPECIMENS = 4  # a report of more is no blood gas
_FACTS = {name for name, variable in BY_NAME.items() if variable.cadence is Cadence.FACT}

_PlanKey = tuple[Profile, tuple[Coding, ...], tuple[str, ...], str]
_Plans = Cache[_PlanKey, Plan]


class FhirReader:
    def __init__(self, profiles: Profiles) -> None:
        self._profiles = profiles
        self._plans: _Plans = Cache(lambda key: make_plan(*key), max_bytes=2**23)

    def plans(self) -> list[tuple[str, Plan]]:
        return [(key[0].name, plan) for key, plan in self._plans.items()]

    def read(self, fields: dict[str, Any], received_ms: int, directory: Directory) -> Decoded:
        return _Reading(Document(self._profiles, fields, directory), self._plans, received_ms).decoded()

    def list_patients(self, fields: dict[str, Any], directory: Directory) -> None:
        document = Document(self._profiles, fields, directory)
        for held in document.held:
            if isinstance(held.resource, Patient):
                with suppress(Unusable):
                    person, by_id = document.own_person(held, held.resource)
                    if by_id:
                        directory[by_id] = person


class _Reading:
    def __init__(self, document: Document, plans: _Plans, received_ms: int) -> None:
        self._document = document
        self._profile = document.profile
        self._plans = plans
        self._received_ms = received_ms
        self._gathering = Gathering(self._profile, received_ms)
        self._people: dict[Identity, Person] = {}
        self._orders: dict[int, str] = {}  # the kind of specimen that each observation's report names
        self._moving: set[Identity] = set()

    def decoded(self) -> Decoded:
        document = self._document
        reports_first = sorted(document.held, key=lambda held: not isinstance(held.resource, DiagnosticReport))
        for held in reports_first:
            self._read(held)
        events = self._gathering.events()
        for event in events:
            person = self._people.get(Identity(event.patient, event.authority))
            if person and event.readings:
                add_demographics(event.readings, person.born_ms, person.male, max(event.readings)[0])
            event.readings = preferred(event.readings, document.dropped)
        adt = tuple(Placed(event, "") for event in events if (event.patient, event.authority) in self._moving)
        return unless_hopeless(Decoded(self._profile.name, events, document.dropped, adt))

    def _read(self, held: Held) -> None:
        resource = held.resource
        try:
            if resource.modifier_extension:
                raise Unusable("flagged", "modifierExtension")
            if isinstance(resource, Observation):
                self._observation(held, resource)
            elif isinstance(resource, DiagnosticReport):
                self._report(held, resource)
            elif isinstance(resource, Encounter):
                self._encounter(held, resource)
            elif isinstance(resource, Patient):
                self._patient(held, resource)
        except Unusable as unusable:
            self._document.dropped.append(Dropped(unusable.cause, type(resource).__name__, detail=unusable.detail))

    def _observation(self, held: Held, observation: Observation, about: Person | None = None) -> None:
        person = about or self._document.subject(held, observation.subject)
        if observation.focus or is_look_alike(observation.code.codings()):  # its components are of that too
            first = observation.code.codings()[0]
            self._document.dropped.append(Dropped("not_used", first.code[:80], first.name[:80]))
            return
        specimen = self._document.follow(held, observation.specimen, Specimen) or Specimen()
        stated = [*specimen.type.texts(), observation.specimen.display, *observation.body_site.texts()]
        kind = specimen_of(stated, self._profile.specimens) if any(stated) else ""
        kind = kind or self._orders.get(id(observation), "")
        status = _STATUSES.get(observation.status.strip().lower())
        is_flagged = _is_flagged(observation)
        for part in (observation, *observation.component):
            texts, units = _value(part)
            if not texts and (observation.status == "cancelled" or (part is observation and observation.component)):
                continue
            plan = self._plans[self._profile, part.code.codings(), units, kind]
            try:
                if status is None or (part.data_absent_reason and status < CORRECTED):
                    raise Unusable(plan.fault or "no_value")
                if status != RETRACTED and not plan.fault and (is_flagged or _is_flagged(part)):
                    raise Unusable("flagged")
                readings = read_values(self._profile, plan, texts, 0, status)
                time_ms = self._effective_ms(observation, plan.target, specimen.collection.collected_date_time)
            except Unusable as unusable:
                self._document.dropped.append(plan.dropped(unusable.cause, unusable.detail))
                continue
            self._add(
                person,
                self._known_ms(time_ms, observation.issued, held.sent),
                [(time_ms, *one[1:]) for one in readings],
            )

    def _report(self, held: Held, report: DiagnosticReport) -> None:
        document, local = self._document, self._profile.specimens
        specimens = [
            (one, document.follow(held, one, Specimen) or Specimen()) for one in report.specimen[:_MOST_SPECIMENS]
        ]
        stated = [text for reference, specimen in specimens for text in (reference.display, *specimen.type.texts())]
        kind = specimen_of(stated, local) or specimen_of(report.code.texts(), local, is_order=True)
        for reference in report.result:
            if result := document.follow(held, reference, Observation):
                self._orders[id(result)] = kind
        for inner in document.contained(report).values():
            if isinstance(inner, Observation) and not inner.modifier_extension:
                about = document.subject(held, inner.subject if inner.subject.reference else report.subject)
                self._observation(held, inner, about)

        section = " ".join(text for category in report.category for text in category.texts())
        is_chest = is_chest_imaging(self._profile, report.code.codings(), section)
        if is_chest is False or (is_chest is None and not is_headed_as_chest(text_of(report))):
            if report.result:
                return
            raise Unusable("not_used")
        if (status := _STATUSES.get(report.status.strip().lower())) is None:
            raise Unusable("no_value")
        person, time_ms = document.subject(held, report.subject), self._effective_ms(report)
        notice = report_notice(text_of(report), time_ms, study_of(report), status)
        self._gathering.add(person.identity, self._known_ms(time_ms, report.issued, held.sent), notices=[notice])

    def _encounter(self, held: Held, encounter: Encounter) -> None:
        person = self._document.subject(held, encounter.subject)
        marks, places = read_encounter(self._document, held, encounter, self._time_ms, self._now_ms(held))
        self._moving.add(person.identity)
        # A finished stay is one resource, but its two ends were known at their own times.
        for mark in marks:
            self._add(person, mark[0], [mark])
        for place in places:
            self._gathering.add(person.identity, place.time_ms, notices=[place])

    def _patient(self, held: Held, patient: Patient) -> None:
        person, by_id = self._document.own_person(held, patient)
        merges = []
        for link in patient.link:
            if link.type in ("replaced-by", "replaces"):
                other = self._document.subject(held, link.other).identity
                merges.append((person.identity, other) if link.type == "replaced-by" else (other, person.identity))
        if (now_ms := self._now_ms(held)) is None:
            if merges:
                raise Unusable("bad_time", "a merge needs meta.lastUpdated")
            return
        # Later resources may name the patient by this id alone. In files, the directory sees to that.
        if by_id and self._received_ms:
            merges.insert(0, (by_id, person.identity))
        for prior, survivor in merges:
            if prior != survivor:
                self._moving.add(prior)
                self._gathering.add(prior, now_ms, notices=[Merge(now_ms, *survivor)])
        if len(self._document.held) == 1 and self._received_ms:
            readings: list[Reading] = []
            add_demographics(readings, person.born_ms, person.male, now_ms)
            self._gathering.add(person.identity, now_ms, readings)

    def _add(self, person: Person, known_ms: int, readings: list[Reading]) -> None:
        if person.born_ms is not None or person.male is not None:
            self._people[person.identity] = person
        self._gathering.add(person.identity, known_ms, readings)

    def _time_ms(self, text: str) -> int:
        return iso_ms(text, self._profile, self._received_ms)

    def _effective_ms(self, result: Result, target: str = "", collected: str = "") -> int:
        period = result.effective_period
        ends = (period.end, period.start) if target == "urine_output" else (period.start, period.end)
        texts = (result.effective_date_time, result.effective_instant, *ends, collected, result.issued)
        text = next(filter(None, texts), "")
        # The day on which a height was measured is enough. It began first in the zone furthest east.
        return self._time_ms(f"{text}T00:00+14:00" if target in _FACTS and len(text) == 10 else text)

    def _known_ms(self, time_ms: int, *texts: str) -> int:
        for text in filter(None, texts):
            with suppress(Unusable):
                time_ms = max(time_ms, self._time_ms(text))
        return time_ms

    def _now_ms(self, held: Held) -> int | None:
        if self._gathering.is_live:
            return self._received_ms
        try:
            return self._time_ms(held.resource.meta.last_updated or held.sent)
        except Unusable:
            return None


def _value(part: Valued) -> tuple[list[str], tuple[str, ...]]:
    """The value's texts, and its unit's."""
    if (quantity := part.value_quantity) and quantity.value is not None:
        return [str(quantity.value)], (quantity.code, quantity.unit)
    if concept := part.value_codeable_concept:
        return [concept.text or "coded value", *concept.texts()], ()
    plain = [str(one) for one in (part.value_string, part.value_integer, part.value_boolean) if one is not None]
    return plain or (["not one number"] if part.value_sampled_data or part.value_range or part.value_ratio else []), ()


def _is_flagged(part: Valued) -> bool:
    return bool(part.modifier_extension) or any(
        code.upper() in _VOIDING for concept in part.interpretation for code in concept.codes()
    )
