import pickle
from itertools import groupby

from hypothesis import given
from hypothesis import strategies as st

from ardswatch.processors.events import FINAL, Event, Location, Merge
from ardswatch.processors.stays import Stays, StaysBuilder

times = st.integers(-3, 6).map(lambda hour: hour * 3_600_000) | st.integers(-(10**12), 10**13)
readings = st.tuples(times, st.integers(0, 48), st.floats(0, 100), st.integers(0, 3), st.integers(0, 15))
events = st.builds(Event, st.sampled_from("abc"), st.sampled_from(["", "X"]), times, st.lists(readings, min_size=1))


def event(patient, time_ms, *notices):
    return Event(patient, "", time_ms, [] if notices else [(time_ms, 0, 80.0, FINAL, 0)], notices, replay=True)


@given(st.lists(st.lists(events)), st.integers(1, 20))
def test_each_patient_gets_back_their_readings_in_the_order_that_they_became_known(batches, chunk_size):
    builder, rows = StaysBuilder(), {}
    for batch in batches:
        builder.add_events(batch)
        for one in batch:
            rows.setdefault((one.patient, one.authority), []).extend((max(one.known_ms, r[0]), r) for r in one.readings)
    expected = [
        [
            Event(*identity, known_ms, [reading for _, reading in instant], replay=True)
            for known_ms, instant in groupby(sorted(found, key=lambda row: row[0]), key=lambda row: row[0])
        ]
        for identity, found in rows.items()
    ]
    stays = builder.build()
    assert list(stays) == expected
    assert [stay for chunk in stays.chunks(chunk_size) for stay in pickle.loads(pickle.dumps(chunk))] == expected
    assert (len(stays), stays.identities) == (len(rows), list(rows))
    assert stays.reading_count == len(stays.rows().value) == sum(map(len, rows.values()))


def test_notices_join_the_event_of_their_time():
    early, same = Location(1, "ICU", "1"), Location(5, "ICU", "2")
    ((first, second),) = Stays.from_events([event("a", 5), event("a", 5, same), event("a", 1, early)])
    assert (first.notices, first.readings) == ((early,), [])
    assert (second.notices, len(second.readings)) == ((same,), 1)


def test_merged_patients_stay_together_even_through_a_survivor_with_no_data():
    into_z = Merge(9, "z", "")
    stays = Stays.from_events(
        [event("a", 3), event("b", 2), event("c", 1), event("a", 9, into_z), event("c", 10, into_z)]
    )
    together = [("c", 1), ("a", 3), ("a", 9), ("c", 10)]
    for found in (list(stays), [stay for chunk in stays.chunks(1) for stay in chunk]):
        assert [[(one.patient, one.known_ms) for one in stay] for stay in found] == [together, [("b", 2)]]
    assert stays.select(["c"]).identities == [("a", ""), ("c", "")]


def test_a_selection_holds_only_its_patients():
    stays = Stays.from_events(event(patient, 1) for patient in "abc")
    assert list(stays.where(lambda patient: patient > "a")) == list(stays[1:]) == [[event("b", 1)], [event("c", 1)]]
    assert not list(stays.select([]))
