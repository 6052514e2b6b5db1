import random
from datetime import UTC, datetime

from ardswatch.processors.records import InputAges, Review
from ardswatch.processors.times import HOUR_MS, to_ms
from ardswatch.streams.web import census as census_module
from ardswatch.streams.web.census import HISTORY_MS, Census
from ardswatch.streams.web.ranking import Ranking
from support.records import ago, make_alert, make_risk

NOW_MS = to_ms(ago())


def ward(*records):
    census = Census()
    for offset, record in enumerate(records):
        if hasattr(record, "phase"):
            census.take_alert(record, NOW_MS)
        else:
            census.take_risk(record, to_ms(record.time), offset, NOW_MS)
    return census


def needs(ranking, later_h=0):
    return [(row.subject.patient, row.need) for row in ranking.rows(NOW_MS + round(later_h * HOUR_MS))]


def test_patients_are_in_order_of_need():
    snooze = Review("snooze", "ada", ago(hours=-1))
    seen = make_alert("seen", kind="ards", severity="severe")
    expected = [
        ("alert", make_risk("ards", 1, severity="severe"), make_alert("ards", kind="ards", severity="severe")),
        ("alert", make_risk("severe", 1, severity="severe"), make_alert("severe", severity="severe")),
        ("alert", make_risk("eased", 1, severity="mild"), make_alert("eased", severity="severe")),
        ("alert", make_risk("moderate", 1, severity="moderate"), make_alert("moderate", severity="moderate")),
        ("alert", make_risk("warned", 0.6), make_alert("warned", kind="early_warning")),
        ("alert", make_risk("less", 0.2), make_alert("less", kind="early_warning")),
        ("alert", make_risk("mild", 1, severity="mild"), make_alert("mild", severity="mild")),
        ("alert", make_risk("old", 1, replay=True, severity="severe"), make_alert("old", severity="severe")),
        ("handled", make_risk("seen", 1, acknowledged=(seen.episode,)), seen),
        ("handled", make_risk("snoozed", 0.9, review=snooze), make_alert("snoozed", kind="early_warning")),
        ("unknown", make_risk("stale", None, status="stale")),
        ("unknown", make_risk("new", None, status="insufficient_data")),
        ("quiet", make_risk("ended", 0.05), make_alert("ended"), make_alert("ended", "end", 2)),
        ("quiet", make_risk("well", 0.01)),
        ("out_of_scope", make_risk("child", None, status="out_of_scope")),
        ("left", make_risk("home", None, status="discharged"), make_alert("home")),
    ]
    shuffled = random.Random(1).sample(expected, len(expected))
    ranking = Ranking(ward(*(record for _, *records in shuffled for record in records)), 3 * HOUR_MS)
    assert needs(ranking) == [(risk.patient, need) for need, risk, *_ in expected]


def test_risks_and_snoozes_run_out_even_if_the_workers_say_nothing():
    replayed = make_risk("replayed", time=datetime(2150, 1, 1, tzinfo=UTC), replay=True)
    ancient = make_risk("ancient", 0.01, time=datetime(2001, 1, 1, tzinfo=UTC), replay=True)
    snoozed = make_risk("snoozed", review=Review("snooze", "ada", ago(hours=-1)))
    live = make_risk("live", input_ages=InputAges(3600, 7200, None, None))
    ranking = Ranking(ward(replayed, ancient, snoozed, make_alert("snoozed"), live), 3 * HOUR_MS)
    calm = [("replayed", "quiet"), ("ancient", "quiet")]
    assert needs(ranking) == [("snoozed", "handled"), ("live", "quiet"), *calm]
    assert needs(ranking, 1.5) == [("snoozed", "alert"), ("live", "quiet"), *calm]
    assert needs(ranking, 2.5) == [("snoozed", "alert"), ("live", "unknown"), *calm]


def test_an_older_record_changes_only_the_trend():
    census, older = ward(make_risk("a", 0.3)), make_risk("a", 0.1, time=ago(hours=2), status="insufficient_data")
    census.take_risk(older, to_ms(older.time), -1, NOW_MS)
    (row,) = Ranking(census, 3 * HOUR_MS).rows(NOW_MS)
    assert (row.patient.status, row.patient.trend[-5:]) == ("ok", [0.1, None, None, None, 0.3])


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(census_module, "MOST_GONE", 2)
    gone = [make_risk(f"gone{number}", status="discharged") for number in range(5)]
    census = ward(*gone, *(make_risk("a", time=ago(hours=hours)) for hours in range(500, -1, -1)))
    census.forget_old(NOW_MS)
    assert [chart.risk.patient for chart in census.charts.values()] == ["gone3", "gone4", "a"]
    assert max(len(chart.trend) for chart in census.charts.values()) <= 48
    census.forget_old(NOW_MS + HISTORY_MS + 1)
    assert not census.charts
