"""Who a message is about, and where they lie."""

from typing import NamedTuple

from ardswatch.streams.formats.cache import Cache
from ardswatch.streams.formats.hl7.structure import Subject
from ardswatch.streams.formats.hl7.syntax import (
    at,
    parts,
    unescape,
)
from ardswatch.streams.formats.identity import Identifier, Identity, identify
from ardswatch.streams.formats.outcome import Refused
from ardswatch.streams.formats.profiles import Profile, Profiles
from ardswatch.streams.formats.values import NULL, birth_ms

MAX_IDENTIFIERS = 100

_SEXES = {"M": 1.0, "MALE": 1.0, "F": 0.0, "FEMALE": 0.0}


class Person(NamedTuple):
    identity: Identity | None
    born_ms: int | None
    male: float | None


class People:
    """A patient's every message says the same, so it is worked out once. There is room for 100,000 beds."""

    def __init__(self, profiles: Profiles, profile: Profile, charset: str) -> None:
        self._profiles, self._profile, self._charset = profiles, profile, charset
        self._identifier_is_in_pid = profile.identifier_field.startswith("PID")
        self._identifier_index = int(profile.identifier_field.partition("-")[2])
        self._people = Cache(self._person, max_bytes=2**26)
        self.places = Cache(self._place, max_bytes=2**26)

    def of(self, subject: Subject, facility: str) -> Person:
        pid = subject.pid if len(subject.pid) > 8 else subject.pid + [""] * 9
        identifiers = at(pid if self._identifier_is_in_pid else subject.visit, self._identifier_index)
        return self._people[identifiers, pid[7], pid[8], facility]

    def _person(self, key: tuple[str, str, str, str]) -> Person:
        identifiers, born, sex, facility = key
        return Person(self.identify(identifiers, facility), birth_ms(born), _SEXES.get(parts(sex.upper(), 1)[0]))

    def identify(self, field: str, home: str) -> Identity | None:
        if field.count("~") >= MAX_IDENTIFIERS:
            raise Refused("too_large", f"and give a patient {MAX_IDENTIFIERS} identifiers", self._profile.name)
        identifiers = []
        for repetition in field.split("~"):
            value, _, _, issuer, type = [*repetition.split("^", 5), "", "", "", ""][:5]
            issuers = parts(issuer, 2, self._charset, "&")
            identifiers.append(Identifier(unescape(value.strip(), self._charset), issuers, type.partition("&")[0]))
        return identify(self._profiles, self._profile, identifiers, home)

    def _place(self, field: str) -> tuple[str, str, str]:
        """Unit, bed and facility. A room and a bed make one name, since "B" alone is no use to anyone."""
        field = self._profile.beds.get(field.strip().rstrip("^").lower(), field)
        components = [*field.partition("~")[0].split("^", 4), "", "", ""][:4]
        unit, room, bed, facility = (parts(one.replace(NULL, ""), 1, self._charset, "&")[0][:100] for one in components)
        return unit, "-".join(filter(None, (room, bed))), facility
