"""A resource or a bundle of them: what it holds, what its references point to, and who it is about."""

import re
from typing import Any, Final, NamedTuple, TypeVar
from urllib.parse import parse_qs

import msgspec

from ardswatch.streams.formats.fhir import resources
from ardswatch.streams.formats.fhir.resources import TYPES, Bundle, Entry, Patient, Reference, Resource
from ardswatch.streams.formats.identity import Identifier, Identity, identify
from ardswatch.streams.formats.outcome import Dropped, Refused, Unusable
from ardswatch.streams.formats.profiles import Profiles
from ardswatch.streams.formats.values import birth_ms

MAX_BUNDLE_DEPTH: Final = 8

_Kind = TypeVar("_Kind", bound=Resource)
_PATIENT_URL = re.compile(r"(?:^|/)Patient/([^/?#]+)$")
_SEXES = {"male": 1.0, "female": 0.0}


class Person(NamedTuple):
    identity: Identity
    born_ms: int | None = None
    male: float | None = None


Directory = dict[Identity, Person]
"""Patients by their resource's id, for files, where the Patient may be anywhere."""


class Held(NamedTuple):
    resource: Resource
    scope: dict[str, Resource | None]  # what its bundle holds, by address; None where two share an address
    has_lasting_id: bool  # the server's own id, not one that the sender made up for this bundle
    sent: str


class Document:
    def __init__(self, profiles: Profiles, fields: dict[str, Any], directory: Directory) -> None:
        self._profiles = profiles
        self._directory = directory
        self._contained: dict[int, dict[str, Resource | None]] = {}
        self._people: dict[int, Person | None] = {}
        self.held: list[Held] = []
        self.dropped: list[Dropped] = []
        meta = fields.get("meta")
        source = meta.get("source") if isinstance(meta, dict) else None
        self.profile = profiles.match("fhir", source.partition("#")[0] if isinstance(source, str) else "")
        self._unpack([Entry(resource=fields)], "", depth=0)

    def _unpack(self, entries: list[Entry], sent: str, depth: int) -> None:
        if depth > MAX_BUNDLE_DEPTH:
            raise Refused("too_large", f"and nest {MAX_BUNDLE_DEPTH} bundles", self.profile.name)
        scope: dict[str, Resource | None] = {}
        for entry in entries:
            if entry.request.method == "DELETE":
                self.dropped.append(Dropped("malformed", detail="to delete, send the resource as entered-in-error"))
            elif entry.resource is not None and (resource := self._parse(entry.resource)):
                if isinstance(resource, Bundle):
                    self._unpack(resource.entry, resource.timestamp if resource.type == "message" else "", depth + 1)
                    continue
                address = f"{entry.resource['resourceType']}/{resource.id}"
                for name in {entry.full_url, address} - {""}:
                    scope[name] = resource if scope.get(name, resource) == resource else None
                is_addressed = entry.full_url.endswith(f"/{address}") or entry.request.url == address
                lasts = depth == 0 or (is_addressed and entry.request.method != "POST")
                self.held.append(Held(resource, scope, bool(resource.id) and lasts, sent))

    def _parse(self, fields: dict[str, Any]) -> Resource | None:
        name = fields.get("resourceType")
        if not (isinstance(name, str) and name.isalpha()):
            self.dropped.append(Dropped("malformed", detail="a resource has no resourceType"))
        elif name not in TYPES:
            self.dropped.append(Dropped("irrelevant_message", detail=name[:40]))
        else:
            try:
                return msgspec.convert(fields, TYPES[name])
            except msgspec.ValidationError as error:  # names a path and types, never a value
                self.dropped.append(Dropped("malformed", detail=f"{name}: {error}"))
        return None

    def follow(self, held: Held, reference: Reference, kind: type[_Kind]) -> _Kind | None:
        address = reference.reference.partition("/_history/")[0]
        found = self.contained(held.resource).get(address) if address[:1] == "#" else held.scope.get(address)
        return found if isinstance(found, kind) else None

    def contained(self, resource: Resource) -> dict[str, Resource | None]:
        if not resource.contained:
            return {}
        if id(resource) not in self._contained:
            self._contained[id(resource)] = {f"#{one.get('id')}": self._parse(one) for one in resource.contained}
        return self._contained[id(resource)]

    def subject(self, held: Held, reference: Reference) -> Person:
        """By the Patient's identifiers if it is at hand, else by the reference's identifier, else by its id."""
        patient = self.follow(held, reference, Patient)
        address, _, query = reference.reference.partition("/_history/")[0].partition("?")
        if patient and (person := self.person(patient)):
            return person
        identifiers = [reference.identifier] if reference.identifier and reference.type in ("", "Patient") else []
        if address.rpartition("/")[2] == "Patient":
            for token in parse_qs(query).get("identifier", ()):
                system, _, value = token.rpartition("|")
                identifiers.append(resources.Identifier(value, system))
        if identity := self._identify(identifiers):
            return Person(identity)
        found = _PATIENT_URL.search(address)
        if not (found and (identity := self.by_id(found[1]))):
            raise Unusable("no_patient")
        return self._directory.get(identity) or _person(identity, patient or Patient())

    def person(self, patient: Patient) -> Person | None:
        """None if it has no identifier that will do."""
        if id(patient) not in self._people:
            identity = self._identify(patient.identifier)
            self._people[id(patient)] = _person(identity, patient) if identity else None
        return self._people[id(patient)]

    def own_person(self, held: Held, patient: Patient) -> tuple[Person, Identity | None]:
        """Who a Patient is, and who bare references to it mean."""
        by_id = self.by_id(patient.id) if held.has_lasting_id else None
        if person := self.person(patient):
            return person, by_id
        if identity := self.by_id(patient.id):
            return _person(identity, patient), by_id
        raise Unusable("no_patient")

    def by_id(self, resource_id: str) -> Identity | None:
        """A server's ids are not record numbers, however alike they look, so they have an authority of their own."""
        return Identity(resource_id, self.profile.reference_authority) if 0 < len(resource_id) <= 256 else None

    def _identify(self, identifiers: list[resources.Identifier]) -> Identity | None:
        current = sorted((one for one in identifiers if one.use != "old"), key=lambda one: one.use != "usual")
        return identify(
            self._profiles,
            self.profile,
            (Identifier(one.value, (one.system, one.assigner.display), _type(one)) for one in current),
        )


def _type(identifier: resources.Identifier) -> str:
    if identifier.system.endswith("us-ssn"):
        return "SS"
    return identifier.type.coding[0].code if identifier.type.coding else identifier.type.text


def _person(identity: Identity, patient: Patient) -> Person:
    return Person(identity, birth_ms(patient.birth_date), _SEXES.get(patient.gender))
