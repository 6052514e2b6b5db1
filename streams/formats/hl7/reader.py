"""One HL7 v2 message to events: its header picks the reader of its feed."""

from ardswatch.streams.formats.cache import Cache
from ardswatch.streams.formats.hl7 import adt
from ardswatch.streams.formats.hl7.feed import FeedReader, Header
from ardswatch.streams.formats.hl7.structure import subjects_of
from ardswatch.streams.formats.hl7.syntax import (
    charset_of,
    first_line,
    parts,
    split_segments,
    with_standard_delimiters,
)
from ardswatch.streams.formats.mapping import Plan
from ardswatch.streams.formats.outcome import Decoded, Dropped, Refused
from ardswatch.streams.formats.profiles import Profile, Profiles

MAX_SEGMENTS = 50_000
MAX_PATIENTS = 2000

_RESULTS = {"ORU": {"", "R01", "R30", "R31", "R32"}, "OUL": {"R21", "R22", "R23", "R24"}}
_DOCUMENTS = {"T02", "T04", "T06", "T08", "T10", "T11"}


class Hl7Reader:
    def __init__(self, profiles: Profiles) -> None:
        self._profiles = profiles
        self._feeds: dict[tuple[Profile, str], FeedReader] = {}
        self._headers = Cache(self._header)
        self.senders = Cache(self._sender)

    def read(self, raw: bytes, received_ms: int) -> Decoded:
        """`raw` is one message, without framing."""
        text = raw.decode("latin-1")
        if not raw.isascii() or "\x1b" in text:
            first = with_standard_delimiters(first_line(raw).decode("latin-1"))
            text = raw.decode(self.header(first.split("|", 18)).feed.charset, "replace")
        if not text.startswith("MSH|^~\\&|"):
            text = with_standard_delimiters(text)
        if len(text) > MAX_SEGMENTS and max(text.count("\r"), text.count("\n")) > MAX_SEGMENTS:
            raise Refused("too_large", f"and have {MAX_SEGMENTS:,} segments")
        segments = split_segments(text)
        msh = segments[0].split("|", 18)
        header = self.header(msh)
        feed = header.feed
        if not header.type:
            return Decoded(feed.profile.name, [], [Dropped("irrelevant_message", detail=header.name)])
        del segments[0]
        subjects = subjects_of(segments, specimen_first=header.trigger in ("R22", "R23"))
        if len(subjects) > MAX_PATIENTS:
            raise Refused("too_large", f"and be about {MAX_PATIENTS:,} patients", feed.profile.name)
        return feed.read(header, msh[6][:64], subjects, received_ms)

    def header(self, msh: list[str]) -> Header:
        if len(msh) < 9:
            raise Refused("malformed", "MSH ends before the message type in MSH-9")
        return self._headers[msh[2], msh[3], msh[8], msh[17] if len(msh) > 17 else ""]

    def plans(self) -> list[tuple[str, Plan]]:
        return [(feed.profile.name, plan) for feed in self._feeds.values() for plan in feed.results.plans()]

    def _sender(self, key: tuple[str, str]) -> tuple[Profile, str]:
        application, facility = (next(filter(None, parts(field, 2)), "") for field in key)
        return self._profiles.match("hl7", application, facility), facility[:200]

    def _header(self, key: tuple[str, str, str, str]) -> Header:
        profile, facility = self.senders[key[:2]]
        type, trigger = parts(key[2].upper().replace("_", "^"), 2)
        try:
            if not (len(type) == 3 and type.isalnum()):
                raise Refused("malformed", "MSH-9 names no message type")
            charset = _charset(profile, key[3])
        except Refused as refused:
            raise Refused(refused.cause, refused.detail, profile.name) from None
        if (profile, charset) not in self._feeds:
            self._feeds[profile, charset] = FeedReader(self._profiles, profile, charset)
        wanted = {**_RESULTS, "MDM": _DOCUMENTS, "ADT": {"", *adt.TRIGGERS}}.get(type, ())
        name = f"{type}^{trigger[:3]}"
        return Header(self._feeds[profile, charset], type if trigger in wanted else "", trigger, name, facility)


def _charset(profile: Profile, declared: str) -> str:
    """MSH-18 decides. The profile serves where that is empty, unknown, or the ASCII that many senders always claim."""
    try:
        return profile.charset if profile.charset and declared.strip() in ("", "ASCII") else charset_of(declared)
    except Refused:
        if not profile.charset:
            raise
        return profile.charset
