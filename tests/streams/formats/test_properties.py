import json
import math
import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import hl7
import msgspec
from hypothesis import example, given
from hypothesis import strategies as st

from ardswatch.processors.events import RETRACTED, Event, Imaging, Location, Merge
from ardswatch.processors.times import to_ms
from ardswatch.processors.variables import ID, VARIABLES
from ardswatch.streams.formats.decoder import Decoder, Profiles, Refused
from ardswatch.streams.formats.hl7.timestamps import Clock
from ardswatch.streams.formats.hl7.writer import encode
from ardswatch.streams.formats.listing import lines_of
from support.messages import SENT_MS, assert_meets, expected_cases

DECODER = Decoder()
texts = st.text(st.sampled_from('|^~\\&#" \r\n\x0b\x1c\x00MSHé7') | st.characters(codec="utf-8"), max_size=12)
times = st.integers(-(10**12), 8 * 10**12)


@st.composite
def readings(draw, variable=None):
    variable = variable or draw(st.sampled_from(VARIABLES))
    ends = st.sampled_from([float(variable.low), float(variable.high)])
    value = draw(ends if variable.unit == "flag" else st.floats(variable.low, variable.high))
    status = draw(st.integers(0, 3))
    value = math.nan if status == RETRACTED and draw(st.booleans()) else value
    return draw(times), variable.id, value, status, draw(st.integers(0, 15))


notices = st.one_of(
    st.builds(Location, times, texts, texts),
    st.builds(Merge, times, texts, texts),
    st.builds(Imaging, times, st.just("report"), st.floats(0, 1), texts, texts, texts, concepts=st.tuples(texts)),
)
events = st.builds(Event, texts.filter(bool), texts, times, st.lists(readings()), st.lists(notices).map(tuple))


@given(events)
@example(Event("MSH|^~\\&|", '""', 1, [(1, one.id, float(one.high), 1, 0) for one in VARIABLES]))
@example(Event("unknown", " A ", 0, [(5, ID["lactate"], 1e-7, 1, 0), (5, ID["lactate"], 2.0, 1, 0)]))
def test_replay_gives_back_every_bit(event):
    (back,) = DECODER.decode(encode(event), SENT_MS).events
    places = {ID["admitted"]: -1, ID["discharged"]: 1}
    ordered = sorted(event.readings, key=lambda one: places.get(one[1], 0) * (one[3] != RETRACTED))
    assert repr(back) == repr(msgspec.structs.replace(event, readings=ordered, received_ms=SENT_MS, replay=True))


@given(st.lists(readings().filter(lambda reading: not math.isnan(reading[2])), min_size=1, max_size=1))
def test_another_parser_reads_the_same_from_what_replay_sends(sent):
    parsed = hl7.parse(encode(Event("A&B|1", "LARK", 0, sent)).decode())
    assert (parsed["PID.F3.R1.C1"], float(parsed["OBX.F5"])) == ("A&B|1", sent[0][2])
    assert abs(to_ms(hl7.parse_datetime(parsed["OBX.F14"])) - sent[0][0]) <= 1


@given(
    st.datetimes(datetime(1970, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
    st.sampled_from(["America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu", "Europe/Dublin"]),
    st.integers(-12 * 60, 14 * 60),
)
@example(datetime(2026, 4, 4, 14, 45, tzinfo=UTC), "Australia/Lord_Howe", 0)
@example(datetime(2026, 10, 3, 15, 45, tzinfo=UTC), "Australia/Lord_Howe", 0)
@example(datetime(2026, 10, 25, 1, 30, tzinfo=UTC), "Europe/Dublin", 0)
def test_a_timestamp_is_the_instant_that_was_written(moment, zone, offset_minutes):
    clock, expected = Clock(ZoneInfo(zone)), to_ms(moment)
    assert (
        clock.read(f"{moment.astimezone(timezone(timedelta(minutes=offset_minutes))):%Y%m%d%H%M%S.%f%z}", None)
        == expected
    )
    assert clock.read(f"{moment.astimezone(ZoneInfo(zone)):%Y%m%d%H%M%S.%f}", expected) == expected


def test_every_case_means_the_same_in_every_wrapping(shared):
    for path, case in expected_cases(shared).items():
        original = path.read_bytes()
        bare = original.removeprefix(b"\xef\xbb\xbf").strip(b"\x0b\x1c\r\n").replace(b"\r\n", b"\r")
        bare = bare if b"\r" in bare else bare.replace(b"\n", b"\r")
        other = (
            bare.translate(bytes.maketrans(b"|^~\\&", b"!@*?$")) if b"\\T\\" not in bare and b"!" not in bare else bare
        )
        for body in (bare, other):
            for end in (b"\r", b"\n", b"\r\n"):
                for wrapping in (b"%b", b"%b\r", b"\xef\xbb\xbf\x0b%b\n\x1c\r", b"\r\n BHS|^~\\&\r%b\rBTS|1\r\x1a"):
                    decoded = None
                    with suppress(Refused):
                        decoded = DECODER.decode(wrapping % body.replace(b"\r", end), 0)
                    assert (decoded is None) == case["refused"], (path.name, end, wrapping)
                    assert_meets(case, [line for one in (decoded.events if decoded else ()) for line in lines_of(one)])


def test_damaged_messages_give_plausible_values_or_a_refusal(shared):
    seeds = [path.read_bytes() for path in sorted((shared / "hl7").rglob("*.[hj]*")) if path.stat().st_size < 6000]
    decoder, rng, taken = (
        Decoder(Profiles({"all": {"time_zone": "Europe/London", "bed_lookup": True}})),
        random.Random(3),
        0,
    )
    for _ in range(6000):
        raw = bytearray(rng.choice(seeds))
        for _ in range(rng.randint(1, 4)):
            at, donor = rng.randrange(len(raw)), rng.choice(seeds)
            start = rng.randrange(len(donor))
            raw[at : at + rng.randrange(6)] = rng.choice([rng.randbytes(1), donor[start : start + rng.randrange(80)]])
        with suppress(Refused):
            for event in decoder.decode(bytes(raw), rng.choice([0, SENT_MS])).events:
                taken += 1
                assert event.patient and json.dumps(list(lines_of(event)))
                for _, variable, value, status, rank in event.readings:
                    assert VARIABLES[variable].low <= value <= VARIABLES[variable].high or status == RETRACTED
                    assert 0 <= rank <= 15
    assert taken > 2000
