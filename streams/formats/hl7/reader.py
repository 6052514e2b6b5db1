"""One HL7 v2 message to events."""

from typing import NamedTuple

import msgspec

from ardswatch.processors.events import Event, Imaging, Location, Merge, Notice, Reading
from ardswatch.processors.times import NEVER_MS
from ardswatch.streams.formats.cache import Cache
from ardswatch.streams.formats.chest import is_chest_imaging
from ardswatch.streams.formats.clock import NO_LIMIT_MS, latest_believable_ms
from ardswatch.streams.formats.hl7 import adt
from ardswatch.streams.formats.hl7.context import Context
from ardswatch.streams.formats.hl7.reports import read_report
from ardswatch.streams.formats.hl7.results import REPEATED, ResultReader, codings
from ardswatch.streams.formats.hl7.structure import ABSENT, NOTICE_SEGMENT, Order, Subject, subjects_of
from ardswatch.streams.formats.hl7.syntax import (
    at,
    charset_of,
    first_line,
    parts,
    split_segments,
    unescape,
    with_standard_delimiters,
)
from ardswatch.streams.formats.hl7.timestamps import MessageClocks
from ardswatch.streams.formats.identity import Identifier, Identity, identify
from ardswatch.streams.formats.mapping import Plan
from ardswatch.streams.formats.outcome import Decoded, Dropped, Placed, Refused, Unusable, unless_hopeless
from ardswatch.streams.formats.profiles import REPLAY, Profile, Profiles
from ardswatch.streams.formats.values import NULL, add_demographics, birth_ms, preferred

MAX_SEGMENTS = 50_000

_RESULTS = {"ORU": {"", "R01", "R30", "R31", "R32"}, "OUL": {"R21", "R22", "R23", "R24"}}
_DOCUMENTS = {"T02", "T04", "T06", "T08", "T10", "T11"}
_PROSE = {"TX", "FT", "ED"}
_SEXES = {"M": 1.0, "MALE": 1.0, "F": 0.0, "FEMALE": 0.0}
_NOTICES = msgspec.json.Decoder(Notice)
_NO_PATIENT = Dropped("no_patient")


class _Person(NamedTuple):
    identity: Identity | None
    born_ms: int | None
    male: float | None


class Header(NamedTuple):
    """What the sender, type and character set of a message decide."""

    feed: "FeedReader"
    type: str  # empty for a kind that is of no use
    trigger: str
    name: str
    facility: str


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


class FeedReader:
    """Reads the messages of one profile and character set, and holds what it has worked out about their texts."""

    def __init__(self, profiles: Profiles, profile: Profile, charset: str) -> None:
        self.profile = profile
        self.charset = charset
        self.results = ResultReader(profile, charset)
        self._profiles = profiles
        self._is_live = profile.mode == "live"
        self._ahead_ms = latest_believable_ms(profile, 1) - 1
        self._identifier_is_in_pid = profile.identifier_field.startswith("PID")
        self._identifier_index = int(profile.identifier_field.partition("-")[2])
        self._clocks = MessageClocks(profile)
        self._people = Cache(self._person, max_bytes=2**26)
        self._places = Cache(self._place, max_bytes=2**26)
        self._is_chest = Cache(self._names_chest)

    def read(self, header: Header, header_time: str, subjects: list[Subject], received_ms: int) -> Decoded:
        is_live = self._is_live and received_ms != 0
        clock = self._clocks.of(header_time)
        sent_ms = received_ms if is_live else None
        try:
            sent_ms = clock.read(header_time, sent_ms)
        except Unusable:
            if self.profile is REPLAY:
                raise Refused("bad_time", "MSH-7", REPLAY.name) from None
        decoded = Decoded(self.profile.name, [], [])
        limit_ms = received_ms + self._ahead_ms if is_live else NO_LIMIT_MS
        context = Context(clock, header_time, sent_ms, limit_ms, decoded.dropped)
        events = decoded.events
        if header.type == "ADT":
            self._read_adt(header, subjects, context, decoded)
        else:
            at_beds = []
            for subject in subjects:
                found = self._read_results(header, subject, context)
                if type(found) is Event:
                    events.append(found)
                elif type(found) is Placed:
                    at_beds.append(found)
            if at_beds:
                decoded.at_beds = tuple(at_beds)
                events = events + [placed.event for placed in at_beds]
        for event in events:
            event.received_ms = received_ms
            if is_live:
                event.known_ms = received_ms
            else:
                event.replay = True
                if sent_ms is not None and sent_ms > event.known_ms:
                    event.known_ms = sent_ms
        return decoded if decoded.events else unless_hopeless(decoded)

    def _read_results(self, header: Header, subject: Subject, context: Context) -> Event | Placed | None:
        identity, born_ms, male = self._who(header, subject)
        visit = subject.visit
        unit, bed, facility = self._places[visit[3] if len(visit) > 3 else ""]
        if identity is None and not (self.profile.bed_lookup and bed):
            context.dropped.append(_NO_PATIENT)
            return None
        readings: list[Reading] = []
        reports: list[Imaging] = []
        seen = 0
        for order in subject.orders:
            is_chest = self._chest_order(order)
            if is_chest is not False and self._read_imaging(header, order, context, is_chest, reports):
                continue
            if header.type == "MDM":
                context.dropped.append(Dropped("irrelevant_message", detail=header.name))
                continue
            bits = self.results.read(order, context, readings, context.header_time)
            seen |= bits | REPEATED if seen & bits else bits
        if identity is not None and self.profile is REPLAY:
            return Event(*identity, NEVER_MS, readings, _replayed_notices(subject))
        if seen & REPEATED:
            readings = preferred(readings, context.dropped)
        if reports:
            latest_ms = max([*(reading[0] for reading in readings), *(report.time_ms for report in reports)])
        elif readings:
            latest_ms = max(readings)[0]
        else:
            return None
        notices: tuple[Notice, ...] = (*reports,) if reports else ()
        if unit or bed:
            notices += (Location(latest_ms, unit, bed),)
        if identity is None:
            return Placed(Event("", "", latest_ms, readings, notices), facility)
        add_demographics(readings, born_ms, male, latest_ms)
        return Event(identity[0], identity[1], latest_ms, readings, notices)

    def _chest_order(self, order: Order) -> bool | None:
        request, document, results = order.request, order.document, order.results
        section = request[24] if len(request) > 24 else ""
        title = request[4] if len(request) > 4 else ""
        if not (document or (results and len(results[0]) > 3 and results[0][2] in _PROSE)):
            return self._is_chest[title, section]
        titles = [title, at(document, 25), at(document, 2)]
        if all(at(fields, 2) != "NM" for fields in results):
            titles += [at(fields, 3) for fields in results[:1]]
        verdicts = [self._is_chest[title, f"{section} {at(document, 2)}"] for title in titles if title]
        return True if True in verdicts else None if None in verdicts else False

    def _names_chest(self, key: tuple[str, str]) -> bool | None:
        return is_chest_imaging(self.profile, codings(key[0], self.charset), key[1])

    def _read_imaging(
        self, header: Header, order: Order, context: Context, is_chest: bool | None, reports: list[Imaging]
    ) -> bool:
        """False if the order turns out to hold results, its name having only looked like radiology's."""
        types = {at(fields, 2) for fields in order.results}
        if not is_chest and "NM" in types:
            return False
        try:
            report = read_report(order, header.trigger, context, self.charset, is_chest=bool(is_chest))
            if report is None:
                if not types & _PROSE:
                    return False
                raise Unusable("not_used", "imaging, not of the chest")
            reports.append(report)
        except Unusable as unusable:
            code, name = parts(at(order.request, 4)[:160], 2, self.charset)
            context.dropped.append(Dropped(unusable.cause, code, name, unusable.detail))
        return True

    def _read_adt(self, header: Header, subjects: list[Subject], context: Context, decoded: Decoded) -> None:
        evn = [field[:64] for field in next((one for one in subjects[0].others if one[0] == "EVN"), ABSENT)]
        trigger = header.trigger or at(evn, 1).strip().upper()
        placed = []
        for subject in subjects:
            identity, born_ms, male = self._who(header, subject)
            unit, bed, facility = self._places[at(subject.visit, 3)]
            try:
                if trigger not in adt.TRIGGERS:
                    raise Unusable("irrelevant_message", "ADT")
                if identity is None:
                    raise Unusable("no_patient")
                if trigger in adt.MERGES:
                    events = self._merges(identity, subject, adt.event_time_ms(context, evn))
                else:
                    time_ms, marks, notices = adt.read_visit(trigger, evn, subject.visit, (unit, bed), context)
                    readings: list[Reading] = []
                    if trigger not in ("A03", "A11"):
                        for order in subject.orders:
                            self.results.read(order, context, readings, fallback_time="")
                        add_demographics(readings, born_ms, male, time_ms)
                    readings = marks + preferred(readings, context.dropped)
                    known_ms = max([time_ms, *(reading[0] for reading in readings)])
                    events = [Event(*identity, known_ms, readings, notices)] if readings or notices else []
            except Unusable as unusable:
                context.dropped.append(Dropped(unusable.cause, detail=unusable.detail))
                continue
            decoded.events += events
            placed += [Placed(event, facility, trigger in adt.UPDATES) for event in events]
        decoded.adt = tuple(placed)

    def _merges(self, survivor: Identity, subject: Subject, time_ms: int) -> list[Event]:
        # MRG-1 to MRG-5 are the earlier values of these fields.
        index = 1 + ("PID-3", "PID-4", "PID-18", "PID-2", "PV1-19").index(self.profile.identifier_field)
        priors = [self._identify(at(one, index), survivor.authority) for one in subject.others if one[0] == "MRG"]
        if not any(priors):
            raise Unusable("no_patient", f"MRG-{index}")
        merge = Merge(time_ms, *survivor)
        return [Event(*prior, time_ms, [], (merge,)) for prior in priors if prior and prior != survivor]

    def _who(self, header: Header, subject: Subject) -> _Person:
        pid = subject.pid if len(subject.pid) > 8 else subject.pid + [""] * 9
        identifiers = at(pid if self._identifier_is_in_pid else subject.visit, self._identifier_index)
        return self._people[identifiers, pid[7], pid[8], header.facility]

    def _person(self, key: tuple[str, str, str, str]) -> _Person:
        identifiers, born, sex, facility = key
        return _Person(self._identify(identifiers, facility), birth_ms(born), _SEXES.get(parts(sex.upper(), 1)[0]))

    def _identify(self, field: str, home: str) -> Identity | None:
        identifiers = []
        for repetition in field.split("~"):
            value, _, _, issuer, type = [*repetition.split("^", 5), "", "", "", ""][:5]
            issuers = parts(issuer, 2, self.charset, "&")
            identifiers.append(Identifier(unescape(value.strip(), self.charset), issuers, type.partition("&")[0]))
        return identify(self._profiles, self.profile, identifiers, home)

    def _place(self, field: str) -> tuple[str, str, str]:
        """Unit, bed and facility. A room and a bed make one name, since "B" alone is no use to anyone."""
        field = self.profile.beds.get(field.strip().rstrip("^").lower(), field)
        components = [*field.partition("~")[0].split("^", 4), "", "", ""][:4]
        unit, room, bed, facility = (parts(one.replace(NULL, ""), 1, self.charset, "&")[0][:100] for one in components)
        return unit, "-".join(filter(None, (room, bed))), facility


def _replayed_notices(subject: Subject) -> tuple[Notice, ...]:
    if not subject.others:
        return ()
    try:
        notices = tuple(_NOTICES.decode(unescape(at(one, 1))) for one in subject.others if one[0] == NOTICE_SEGMENT)
        for notice in notices:
            if abs(notice.time_ms) > 2**47 or (isinstance(notice, Imaging) and not 0 <= notice.bilateral <= 1):
                raise ValueError("out of range")
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise Refused("malformed", f"the {NOTICE_SEGMENT} segment", REPLAY.name) from None
    return notices
