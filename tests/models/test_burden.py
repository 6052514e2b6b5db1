import polars as pl
import pytest

from ardswatch.models.burden import burden_of, simulate
from ardswatch.processors.policy import Policy
from ardswatch.processors.times import FOREVER_MS, HOUR_MS

POLICY = Policy(threshold=0.2, release=0.1, hold_ms=HOUR_MS)


def stay(number, risks, onset_h=float("inf")):
    hour = pl.int_range(len(risks), dtype=pl.Int64)
    return pl.DataFrame({"risk": risks}, {"risk": pl.Float64}).with_columns(
        stay=pl.lit(number, pl.UInt64),
        person=number,
        hour=hour,
        time_ms=hour * HOUR_MS,
        followed=True,
        lead_pf=float(onset_h) - hour,
    )


def test_hours_episodes_and_timely_warnings_are_counted():
    hours = pl.concat(
        [
            stay(1, [0] * 10 + [0.3] * 14, onset_h=20),  # warned from 10 h ahead
            stay(2, [0] * 18 + [0.3] * 6, onset_h=20),  # too late
            stay(
                3, [0.3, 0, 0] + [0] * 7 + [0.3, None, 0.15, 0, 0] + [0] * 7 + [0.5] * 2
            ),  # the first ends before hour 6
        ]
    )
    in_hours = [(number, start / HOUR_MS, end / HOUR_MS) for number, start, end in simulate(hours, POLICY).rows()]
    assert in_hours == [(1, 10, 20), (2, 18, 20), (3, 0, 2), (3, 10, 14), (3, 22, FOREVER_MS / HOUR_MS)]
    assert burden_of(hours, POLICY) == pytest.approx(
        {
            "alerts_warned_in_time": 1 / 2,
            "alerts_share_of_hours": (10 + 2 + 4 + 2) / 46,
            "alerts_episodes_per_patient_day": 4 / 46 * 24,
            "alerts_ppv": 2 / 4,
        }
    )
