"""The patients of one message to events, by the profile of its feed."""

from typing import NamedTuple

import msgspec

from ardswatch.processors.events import Event, Imaging, Location, Merge, Notice, Reading
from ardswatch.processors.times import NEVER_MS
from ardswatch.streams.formats.clock import NO_LIMIT_MS, latest_believable_ms
from ardswatch.streams.formats.hl7 import adt
from ardswatch.streams.formats.hl7.context import Context
from ardswatch.streams.formats.hl7.people import People
from ardswatch.streams.formats.hl7.reports import ReportReader
from ardswatch.streams.formats.hl7.results import REPEATED, ResultReader
from ardswatch.streams.formats.hl7.structure import ABSENT, NOTICE_SEGMENT, Subject
from ardswatch.streams.formats.hl7.syntax import at, unescape
from ardswatch.streams.formats.hl7.timestamps import MessageClocks
from ardswatch.streams.formats.identity import Identity
from ardswatch.streams.formats.outcome import Decoded, Dropped, Placed, Refused, Unusable, unless_hopeless
from ardswatch.streams.formats.profiles import REPLAY, Profile, Profiles
from ardswatch.streams.formats.values import add_demographics, preferred

_NOTICES = msgspec.json.Decoder(Notice)
_NO_PATIENT = Dropped("no_patient")


class Header(NamedTuple):
    """What the sender, type and character set of a message decide."""

    feed: "FeedReader"
    type: str  # empty for a kind that is of no use
    trigger: str
    name: str
    facility: str


class FeedReader:
    """Reads the messages of one profile and character set, and holds what it has worked out about their texts."""

    def __init__(self, profiles: Profiles, profile: Profile, charset: str) -> None:
        self.profile = profile
        self.charset = charset
        self.results = ResultReader(profile, charset)
        self._is_live = profile.mode == "live"
        self._ahead_ms = latest_believable_ms(profile, 1) - 1
        self._clocks = MessageClocks(profile)
        self._people = People(profiles, profile, charset)
        self._reports = ReportReader(profile, charset)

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
        identity, born_ms, male = self._people.of(subject, header.facility)
        visit = subject.visit
        unit, bed, facility = self._people.places[visit[3] if len(visit) > 3 else ""]
        if identity is None and not (self.profile.bed_lookup and bed):
            context.dropped.append(_NO_PATIENT)
            return None
        readings: list[Reading] = []
        reports: list[Imaging] = []
        seen = 0
        for order in subject.orders:
            is_chest = self._reports.is_chest(order)
            if is_chest is not False and self._reports.read(header.trigger, order, context, is_chest, reports):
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

    def _read_adt(self, header: Header, subjects: list[Subject], context: Context, decoded: Decoded) -> None:
        evn = [field[:64] for field in next((one for one in subjects[0].others if one[0] == "EVN"), ABSENT)]
        trigger = header.trigger or at(evn, 1).strip().upper()
        placed = []
        for subject in subjects:
            identity, born_ms, male = self._people.of(subject, header.facility)
            unit, bed, facility = self._people.places[at(subject.visit, 3)]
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
        named = (self._people.identify(at(one, index), survivor.authority) for one in subject.others if one[0] == "MRG")
        # Senders often leave the issuer off the earlier number.
        priors = [Identity(prior.patient, prior.authority or survivor.authority) for prior in named if prior]
        if not priors:
            raise Unusable("no_patient", f"MRG-{index}")
        return [Event(*prior, time_ms, [], (Merge(time_ms, *survivor),)) for prior in priors if prior != survivor]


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
