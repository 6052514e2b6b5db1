import pytest

from ardswatch.processors.errors import InputError
from ardswatch.streams.formats.beds import BedMap
from support.messages import adt, decode, message, obx


def at(hour):
    return f"20260310{hour:02}0000+0000"


def fill(*messages, beds=None):
    beds, stored = BedMap() if beds is None else beds, {}
    for raw in messages:
        stored |= beds.apply(decode(raw))
    return beds, stored


def owners(lookup, *hours, bed="micu^4^b", **profile):
    """Who gets a value that a monitor took at each hour."""
    found = []
    for hour in hours:
        raw = message("PID|1", f"PV1|1|I|{bed}", obx("8867-4", "88", time=at(hour)))
        decoded = decode(raw, bed_lookup=True, **profile)
        lookup.apply(decoded)
        assert bool(decoded.events) != (decoded.dead_letter_cause == "empty_bed")
        found.append(decoded.events[0].patient if decoded.events else "-")
    return "".join(found)


ADMIT_A = adt("A01", "A", when=at(2))


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        # Each with the owners at hours 1, 3, 5 and 7.
        ([ADMIT_A], "-AAA"),
        ([ADMIT_A, adt("A03", "A", when=at(4)), adt("A01", "B", when=at(6))], "-A-B"),
        ([adt("A01", "B", when=at(6)), ADMIT_A, adt("A03", "A", when=at(4))], "-A-B"),
        ([ADMIT_A, adt("A02", "A", "MICU^5^A", at(4)), adt("A12", "A", when=at(6))], "-A-A"),
        ([ADMIT_A, adt("A03", "A", when=at(4)), adt("A13", "A", when=at(6))], "-A-A"),
        ([ADMIT_A, adt("A11", "A", when=at(4), f44=at(2))], "----"),
        ([ADMIT_A, adt("A01", "B", when=at(4)), adt("A03", "B", when=at(6))], "-AB-"),
        ([ADMIT_A, adt("A01", "B", when=at(4)), adt("A08", "A", when=at(6))], "-ABB"),
        ([ADMIT_A, adt("A03", "A", when=at(4)), adt("A08", "A", when=at(6))], "-A--"),
        ([ADMIT_A, adt("A08", "B", when=at(4))], "-AAA"),
        ([adt("A08", "B", when=at(4))], "--BB"),
        ([ADMIT_A, adt("A01", "B", when=at(2))], "----"),
        ([ADMIT_A, adt("A40", "B", "", at(4), "MRG|A^^^LARK^MR"), adt("A03", "B", when=at(6))], "-BB-"),
    ],
)
def test_a_value_goes_to_whoever_lay_there_then_here_and_in_another_process(messages, expected):
    beds, stored = fill(*messages, *messages[-1:])
    elsewhere = BedMap()
    for key, value in stored.items():
        elsewhere.restore(key, value)
    assert owners(beds, 1, 3, 5, 7) == owners(elsewhere, 1, 3, 5, 7) == expected


def test_two_hospitals_may_name_a_bed_alike():
    beds, _ = fill(adt("A01", "A", "MICU^4^B^EAST", at(2)), adt("A01", "B", "MICU^4^B^WEST", at(3)))
    assert [owners(beds, 5, bed=f"MICU^4^B^{facility}") for facility in ("EAST", "WEST", "")] == ["A", "B", "-"]


def test_a_monitors_own_name_for_its_bed():
    assert owners(fill(ADMIT_A)[0], 3, bed="MON12", beds={"MON12": "MICU^4^B"}) == "A"


def test_a_results_location_moves_no_one():
    assert fill(message("PID|1||A", "PV1|1|I|MICU^4^B", obx("8867-4", "88")))[1] == {}


def test_memory_follows_the_beds_and_not_the_patients():
    beds, stored = fill(*(adt("A01", f"P{hour}", when=at(hour)) for hour in range(24)), beds=BedMap(kept=4))
    assert len(beds) == sum(map(bool, stored.values())) == 4


def test_a_patient_who_is_too_long_ago_for_one_bed_is_still_found_in_the_next():
    others = (adt("A01", f"P{hour}", when=at(hour)) for hour in (5, 6))
    beds, _ = fill(ADMIT_A, *others, adt("A02", "A", "MICU^5^A", at(4)), beds=BedMap(kept=2))
    _, stored = fill(ADMIT_A, adt("A02", "A", "MICU^5^A", at(4)))
    beds.restore(*stored.popitem())
    assert owners(beds, 7, bed="MICU^5^A") + owners(beds, 7) == "AP6"


def test_a_newer_format_is_refused():
    with pytest.raises(InputError, match="newer version"):
        BedMap().restore("key", b'[2,"anything"]')
