"""Real ICU stays for `demo`, from the MIMIC-IV demo. NOTICE.md gives their licence and the rule that chose them."""

from functools import cache
from pathlib import Path

DEMO_STAYS = Path(__file__).with_name("stays.parquet")
"""An event table, for `read_stays`."""


def is_demo_person(patient: str) -> bool:
    """Whether a MIMIC-IV stay, named as in an event table or by the CLIF reader, is of someone in the demo.

    >>> is_demo_person("m4-10005817.122"), is_demo_person("10005817.20626031-1"), is_demo_person("m3-10006.206504")
    (True, True, False)
    """
    return patient.removeprefix("m4-").partition(".")[0] in _people()


@cache
def _people() -> frozenset[str]:
    import polars as pl

    patients = pl.read_parquet(DEMO_STAYS, columns=["patient"], glob=False)["patient"].unique()
    return frozenset(patient.partition(".")[0] for patient in patients)
