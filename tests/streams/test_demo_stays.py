import polars as pl

from ardswatch.streams.demo_stays import DEMO_STAYS, is_demo_person
from ardswatch.streams.demo_stays.make import extract
from ardswatch.streams.tables import read_stays


def test_the_extract_is_small_and_comes_with_its_notice():
    assert DEMO_STAYS.stat().st_size < 1_000_000
    assert "ODbL" in DEMO_STAYS.with_name("NOTICE.md").read_text()
    assert all(is_demo_person(patient) for patient, _ in read_stays(DEMO_STAYS).identities)


def test_the_stated_rule_gives_the_shipped_extract(shared):
    assert extract(shared / "data/icu/mimic4_demo_clif").equals(pl.read_parquet(DEMO_STAYS))


def test_the_same_people_are_found_in_the_event_table_and_most_are_left_for_training(shared):
    patients = pl.read_parquet(shared / "data/icu/mimic4_demo.parquet")["patient"].unique()
    in_table = {patient.removeprefix("m4-").split(".")[0] for patient in patients if is_demo_person(patient)}
    assert in_table == {patient.split(".")[0] for patient in pl.read_parquet(DEMO_STAYS)["patient"]}
    assert 25 <= len(in_table) <= 30
