"""What the user says about how their files are written, for the cases in which the files do not show it."""

from collections.abc import Mapping
from datetime import UTC, tzinfo
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from ardswatch.processors.errors import InputError
from ardswatch.streams.formats.profiles import Profiles


class Conventions(NamedTuple):
    timezone: str | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal["point", "comma"] | None = None
    clock_change: Literal["before", "after"] | None = None
    feeds: Mapping[str, Any] | None = None  # the profiles of those who sent HL7, FHIR or DICOM files

    def profiles(self) -> Profiles:
        return Profiles(self.feeds, str(named_zone(self.timezone)) if self.timezone else "")


def named_zone(name: str) -> tzinfo:
    try:
        return UTC if name.upper() in ("UTC", "Z") else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(f"unknown time zone {name!r}: give a name such as UTC or Europe/Berlin") from None


UNSTATED = Conventions()
