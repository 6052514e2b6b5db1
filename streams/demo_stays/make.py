"""Make the extract: `python -m ardswatch.streams.demo_stays.make CLIF_FOLDER`. No model has a say in it."""

import sys
from pathlib import Path

import polars as pl

from ardswatch.processors.assessing import Method
from ardswatch.processors.rules import Rules
from ardswatch.processors.stays import Stays
from ardswatch.processors.times import DAY_MS, HOUR_MS
from ardswatch.processors.variables import VARIABLES
from ardswatch.processors.ward import assess_stays
from ardswatch.streams.demo_stays import DEMO_STAYS
from ardswatch.streams.tables import read_stays

_START_MS = 1_577_836_800_000  # 2020-01-01T00:00Z
_KEPT_MS = 7 * DAY_MS
_LATE_AFTER_MS = 12 * HOUR_MS
_EVERY = {"late": 2, "early": 10, "none": 3}


def choose_people(stays: Stays) -> set[str]:
    """Group people by their first onsets, and take every nth of each group in the order of their identifiers."""
    onsets_ms: dict[str, int] = {}
    for assessment in assess_stays(stays, Method(Rules())):
        if assessment.episodes and assessment.admitted_ms is not None:
            onsets_ms.setdefault(assessment.patient, assessment.episodes[0].first.time_ms - assessment.admitted_ms)
    group_of = {_person(patient): "none" for patient, _ in stays.identities}
    group_of |= {_person(patient): "early" for patient in onsets_ms}
    group_of |= {_person(patient): "late" for patient, ms in onsets_ms.items() if _LATE_AFTER_MS < ms <= _KEPT_MS}
    members = {group: sorted(person for person in group_of if group_of[person] == group) for group in _EVERY}
    return {person for group, step in _EVERY.items() for person in members[group][::step]}


def extract(folder: Path) -> pl.DataFrame:
    everyone = read_stays(folder)
    people = choose_people(everyone)
    stays = everyone.where(lambda patient: _person(patient) in people)
    rows = pl.DataFrame(stays.rows()._asdict())
    rows = rows.with_columns(pl.col("time_ms", "known_ms") - pl.col("time_ms").min().over("patient"))
    rows = rows.filter(pl.col("known_ms") <= _KEPT_MS)
    return pl.DataFrame(
        {
            "patient": pl.Series([patient for patient, _ in stays.identities]).gather(rows["patient"]),
            "time": (rows["time_ms"] + _START_MS).cast(pl.Datetime("ms", "UTC")),
            "variable": pl.Series([variable.name for variable in VARIABLES]).gather(rows["variable"]),
            "value": rows["value"],
            "received": (rows["known_ms"] + _START_MS).cast(pl.Datetime("ms", "UTC")),
        }
    )


def _person(patient: str) -> str:
    return patient.partition(".")[0]


if __name__ == "__main__":
    extract(Path(sys.argv[1])).write_parquet(DEMO_STAYS.resolve(), compression_level=19)
