"""What is particular to each feed: the `[feeds.NAME]` tables of the configuration file."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, Final, Literal
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Meta, Struct

from ardswatch.processors.errors import InputError
from ardswatch.streams.formats.codes import TARGETS, meaning_of_name
from ardswatch.streams.formats.specimens import SPECIMENS
from ardswatch.streams.formats.support import SUPPORT

Format = Literal["hl7", "fhir", "rows", "dicom"]
AckCode = Literal["", "AA", "AE", "AR", "CA", "CE", "CR"]

REPLAY_APPLICATION: Final = "ARDSWATCH-REPLAY"


class Profile(Struct, frozen=True, eq=False, kw_only=True, forbid_unknown_fields=True):
    """docs/feeds.md explains each setting."""

    name: str = "default"
    application: str = "*"
    facility: str = "*"
    format: Format | None = None

    mode: Literal["live", "replay"] = "live"
    time_zone: str = ""
    ignore_header_zone: bool = False
    max_ahead_minutes: Annotated[float, Meta(ge=0, le=1440)] = 15
    charset: str = ""

    identifier_field: Literal["PID-2", "PID-3", "PID-4", "PID-18", "PV1-19"] = "PID-3"
    identifier_type: str = ""
    identifier_authority: str = ""
    authority: str = ""
    reference_authority: str = "FHIR"
    authorities: dict[str, str] = {}
    bed_lookup: bool = False
    beds: dict[str, str] = {}

    codes: dict[str, str] = {}
    ignore_other_codes: bool = False
    units: dict[str, str] = {}
    unit_names: dict[str, str] = {}
    specimens: dict[str, str] = {}
    support: dict[str, str] = {}
    prefer_sub_ids: tuple[str, ...] = ()

    ack_mode: Literal["auto", "original", "enhanced"] = "auto"
    ack_accepted: AckCode = ""
    ack_refused: AckCode = ""
    ack_retry: Literal["", "AE", "AR", "CE", "CR", "hold"] = ""


REPLAY: Final = Profile(name="replay", application=REPLAY_APPLICATION, mode="replay")
"""Built in, for what `ardswatch replay` sends."""

_TABLES = ("authorities", "beds", "codes", "units", "unit_names", "specimens", "support")


class Profiles:
    """All feeds' profiles. `time_zone` serves those that name none.

    >>> profiles = Profiles({"gases": {"application": "ABL*", "time_zone": "Europe/London"}})
    >>> profiles.match("hl7", "abl90", "ICU").name, profiles.match("hl7", "MONITORS", "ICU").name
    ('gases', 'default')
    """

    def __init__(self, tables: Mapping[str, Any] | None = None, time_zone: str = "") -> None:
        if not isinstance(tables, Mapping | None):
            raise InputError("feeds must be tables, each headed [feeds.NAME]")
        _check_zone(time_zone)
        profiles = [_profile(name, table, time_zone) for name, table in (tables or {}).items()]
        senders: dict[tuple[object, ...], Profile] = {}
        for profile in profiles:
            first = senders.setdefault((profile.application.lower(), profile.facility.lower(), profile.format), profile)
            if first is not profile:
                raise InputError(
                    f"[feeds.{first.name}] and [feeds.{profile.name}] match the same senders: "
                    "tell them apart by application, facility or format"
                )
        self._profiles = [*sorted(profiles, key=_generality), _profile("default", {}, time_zone)]
        self.looks_up_beds = any(profile.bed_lookup for profile in profiles)
        # An issuer is the same whichever feed names it.
        self.authorities: dict[str, str] = {}
        for profile in profiles:
            for alias, authority in profile.authorities.items():
                if self.authorities.setdefault(alias.removeprefix("urn:oid:"), authority) != authority:
                    raise InputError(f"[feeds.{profile.name}]: another feed gives {alias!r} a different authority")

    @property
    def names(self) -> list[str]:
        """Every name that a feed can have."""
        return list(dict.fromkeys(profile.name for profile in (*self._profiles, REPLAY)))

    def match(self, format: Format, application: str = "", facility: str = "") -> Profile:
        """The most specific profile for a sender; of equals, the first in the file."""
        if application == REPLAY_APPLICATION and format == "hl7":
            return REPLAY
        return next(
            profile
            for profile in self._profiles
            if profile.format in (None, format)
            and fnmatchcase(application[:200].lower(), profile.application.lower())
            and fnmatchcase(facility[:200].lower(), profile.facility.lower())
        )


def _generality(profile: Profile) -> tuple[int, int, bool]:
    patterns = (profile.application, profile.facility)
    return patterns.count("*"), sum("*" in pattern for pattern in patterns), profile.format is None


def _profile(name: str, table: Any, time_zone: str) -> Profile:
    try:
        if not isinstance(table, Mapping):
            raise ValueError("a feed must be a table, headed [feeds.NAME]")
        settings = {key.lower().replace("-", "_"): value for key, value in table.items()}
        _check_names("setting", settings, Profile.__struct_fields__[1:])
        for key in _TABLES:
            if isinstance(settings.get(key), Mapping):
                settings[key] = {text.strip().lower(): meaning for text, meaning in settings[key].items()}
        profile = msgspec.convert({"time_zone": time_zone, **settings, "name": name}, Profile)
        _check_names("variable or code", (one for one in profile.codes.values() if not meaning_of_name(one)), TARGETS)
        _check_names("specimen", profile.specimens.values(), SPECIMENS)
        _check_names("kind of support", profile.support.values(), SUPPORT)
        _check_zone(profile.time_zone)
        _check_charset(profile.charset)
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(f"[feeds.{name}]: {error}") from None
    return profile


def _check_names(what: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            guesses = difflib.get_close_matches(name.lower(), known, n=1)
            raise ValueError(f"unknown {what} {name!r}" + (f"; did you mean {guesses[0]!r}?" if guesses else ""))


def _check_zone(name: str) -> None:
    try:
        if name:
            ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise InputError(f"unknown time zone {name!r}; give a name such as 'America/Chicago'") from None


def _check_charset(name: str) -> None:
    try:
        if b"MSH|".decode(name or "ascii", "replace") != "MSH|":
            raise LookupError
    except (LookupError, ValueError):
        raise ValueError(f"charset {name!r} cannot carry HL7; give one such as 'cp1252'") from None
