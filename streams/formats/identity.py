"""Decide who a message is about, by the same rules for HL7, FHIR and DICOM."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ardswatch.streams.formats.profiles import REPLAY, Profile, Profiles


class Identifier(NamedTuple):
    value: str
    issuers: Sequence[str] = ()  # the names that its issuer goes by here, the short one first
    type: str = ""


class Identity(NamedTuple):
    patient: str
    authority: str


# Record numbers, then the sender's own numbers, then numbers of no type. Numbers for a visit or a purse come last.
_TYPE_RANKS = {"MR": 0, "MRN": 0, "MEDREC": 0, "PI": 1, "PT": 1, "": 2, "AN": 4, "VN": 4, "SS": 4, "DL": 4, "MB": 4}
_OTHER_TYPE_RANK = 3
_NOBODY = {"", '""', "unknown", "none", "null", "n/a", "-"}
_MAX_LENGTH = 256


def identify(
    profiles: Profiles, profile: Profile, identifiers: Iterable[Identifier], home: str = ""
) -> Identity | None:
    """The patient, or None where no identifier will do. Of equal identifiers, one issued by `home` is preferred.

    >>> profiles = Profiles({"all": {"authorities": {"2.999.7": "LARKFIELD"}}})
    >>> identify(profiles, profiles.match("fhir"), [Identifier("V8", (), "VN"), Identifier("1", ["urn:oid:2.999.7"])])
    Identity(patient='1', authority='LARKFIELD')
    """
    candidates = []
    for value, issuers, type in identifiers:
        if profile is REPLAY:
            return Identity(value, issuers[0] if issuers else "") if value else None
        value, type = value.strip(), type.strip().upper()
        names = [name.strip().removeprefix("urn:oid:") for name in issuers if name.strip() not in ("", '""')]
        aliased = (profiles.authorities[name.lower()] for name in names if name.lower() in profiles.authorities)
        authority = next(aliased, names[0] if names else profile.authority)
        wanted = profile.identifier_authority.lower().removeprefix("urn:oid:")
        if (
            value.lower() not in _NOBODY
            and max(len(value), len(authority)) <= _MAX_LENGTH
            # Bytes that could not be decoded would make different patients look alike.
            and "\ufffd" not in value + authority
            and profile.identifier_type.upper() in ("", type)
            and wanted in ("", *(name.lower() for name in (authority, *names)))
        ):
            candidates.append(
                ((_TYPE_RANKS.get(type, _OTHER_TYPE_RANK), authority != home), Identity(value, authority))
            )
    return min(candidates, key=lambda candidate: candidate[0])[1] if candidates else None
