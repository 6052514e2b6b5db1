from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ardswatch.processors.errors import InputError
from ardswatch.processors.events import Location, Merge, Tick
from ardswatch.processors.fusion import Fusion
from ardswatch.processors.ward import Ward
from support.timelines import Run, at, hours, ms, retract, tick

VITALS = {"heart_rate": 90, "spo2": 95}
HYPOXAEMIA = {"pao2": 80, "fio2": 0.5, "peep": 8}


def test_a_monitor_is_scored_once_in_five_minutes_and_a_gas_or_a_new_setting_at_once():
    stream = [at(second / 3600, **VITALS, fio2=0.4 + second % 20 / 2000, live=True) for second in range(0, 900, 10)]
    stream[40:40] = [at(395 / 3600, pao2=90, live=True)]
    run = Run(*stream, at(899 / 3600, fio2=0.8, live=True))
    seconds = [round(hours(risk.time) * 3600) for risk in run.risks]
    first, *routine = [second for second in seconds if second not in (395, 899)]
    assert (first, len(seconds), routine) == (0, 6, [routine[0], routine[0] + 300, routine[0] + 600])


def test_live_patients_do_not_all_fall_due_at_once():
    run = Run(*[at(minute / 60, **VITALS, patient=str(bed), live=True) for minute in range(6) for bed in range(200)])
    due = Counter(risk.time for risk in run.risks if hours(risk.time))
    assert len(due) == 5 and max(due.values()) < 60


def test_values_that_share_a_time_are_judged_together():
    run = Run(at(0, fio2=1.0, peep=8), at(1, pao2=120), at(1, fio2=0.3))
    assert (run.alerts, len(run.risks)) == ([], 2)


def test_a_tick_closes_an_instant_only_once_it_has_settled():
    run = Run().feed(at(0, **HYPOXAEMIA, live=True), Tick(ms(0) + 49), close=False)
    assert run.alerts == []
    assert run.feed(Tick(ms(0) + 50), close=False).story == [(0, "oxygenation", "start")]


@pytest.mark.parametrize(
    ("events", "status"),
    [
        ([at(0, **VITALS)], "ok"),
        ([at(0, heart_rate=80)], "insufficient_data"),
        ([at(0, heart_rate=80), at(0.01, spo2=95)], "ok"),
        ([at(0, **VITALS), at(6, lactate=2)], "ok"),
        ([at(0, **VITALS), at(6.1, lactate=2)], "stale"),
        ([at(0, **VITALS, age=18)], "ok"),
        ([at(0, **VITALS), at(0.01, age=17)], "out_of_scope"),
        ([at(0, **VITALS, ecmo=1), at(30, **VITALS)], "out_of_scope"),
        ([at(0, **VITALS, ecmo=1), at(30, **VITALS, ecmo=0)], "ok"),
    ],
)
def test_unknown_is_never_low_risk(events, status):
    last = Run(*events).risks[-1]
    assert (last.status, last.risk is not None) == (status, status == "ok")


def test_a_silent_patient_goes_stale_with_alerts_still_open_and_then_expires():
    run = Run(at(0, **HYPOXAEMIA, live=True), tick(2.9), tick(3), tick(4), tick(48))
    assert [(hours(risk.time), risk.status) for risk in run.risks] == [(0, "ok"), (3, "stale"), (48, "expired")]
    assert run.story == [(0, "oxygenation", "start"), (48, "oxygenation", "end")]
    assert (run.ward.patients, run.fusion.cases) == ({}, {})


def test_a_slow_lab_or_a_report_neither_hides_a_silent_bedside_nor_mutes_its_alert():
    run = Run(at(0, **HYPOXAEMIA, live=True), at(1, lactate=3, known=2.5, live=True), tick(2.6), tick(3))
    run.feed(at(2, wbc=9, known=5, live=True), tick(6), at(1, report_bilateral=1, known=9, live=True))
    assert [(hours(risk.time), risk.status) for risk in run.risks[2:]] == [(3, "stale"), (5, "stale"), (9, "stale")]
    assert (run.alerts[-1].kind, run.alerts[-1].replay) == ("ards", False)
    assert run.feed(at(9.5, **VITALS, live=True)).risks[-1].status == "ok"


def test_a_discharge_comes_last_ends_episodes_and_frees_state():
    run = Run(at(0, admitted=1, live=True), at(1, discharged=1, **HYPOXAEMIA, live=True), at(1.2, **VITALS, live=True))
    assert run.story == [(1, "oxygenation", "start"), (1, "oxygenation", "end")]
    assert run.risks[-1].status == "discharged"
    stored = dict(run.ward.changes())
    stored |= run.feed(tick(8)).ward.changes()
    assert (run.ward.patients, run.fusion.cases, set(stored.values())) == ({}, {}, {None})


def test_a_gas_that_a_discharge_overtook_gives_its_onset_but_pages_no_one():
    run = Run(at(0, admitted=1, live=True), at(2, discharged=1, live=True), at(1, **HYPOXAEMIA, known=3, live=True))
    assert [(alert.phase, hours(alert.onset), alert.replay) for alert in run.alerts] == [
        ("start", 1, True),
        ("end", 1, True),
    ]


FIRST_STAY = [at(0, admitted=1, **HYPOXAEMIA), at(1, discharged=1)]
READMISSION = [at(2, admitted=1, **VITALS), at(2.5, pao2=80)]


@pytest.mark.parametrize(
    "events",
    [
        FIRST_STAY + READMISSION,
        FIRST_STAY + READMISSION + FIRST_STAY,
        [FIRST_STAY[0], *READMISSION, FIRST_STAY[1]],
        [FIRST_STAY[0], at(1, discharged=1, admitted=1), at(2.5, pao2=80, **VITALS)],
        [*FIRST_STAY, at(2.5, pao2=80, **VITALS)],
        [FIRST_STAY[0], at(9, admitted=1, **VITALS)],
    ],
    ids=["in order", "old stay resent", "late discharge", "same instant", "no admission", "no discharge"],
)
def test_a_readmission_starts_afresh(events):
    run = Run(*events)
    last = run.risks[-1]
    assert (last.status, last.onset, last.criteria.oxygenation) == ("ok", None, "unknown")
    assert [alert.phase for alert in run.alerts] == ["start", "end"]


def test_a_cancelled_discharge_brings_the_stay_back_for_good():
    run = Run(*FIRST_STAY, retract(1.5, "discharged", known=1.5), FIRST_STAY[1])
    assert [alert.phase for alert in run.alerts] == ["start", "end", "start"]
    assert run.risks[-1].status == "ok"


def test_a_cancelled_admission_ends_the_stay():
    assert Run(FIRST_STAY[0], retract(0, "admitted", known=1), FIRST_STAY[0]).risks[-1].status == "discharged"


def test_the_latest_location_counts_whatever_the_order():
    moves = [at(hour, Location(ms(hour), "ICU", bed), known=3, live=True) for hour, bed in ((2, "B"), (1, "A"))]
    assert Run(*moves).risks[-1].bed == "B"


def merge(hour, old, survivor):
    return at(hour, Merge(ms(hour), survivor, ""), patient=old)


def test_a_merge_joins_windows_and_redirects_the_old_identifier():
    run = Run(at(0, fio2=0.5, peep=8, patient="temp"), at(1, pao2=80), merge(2, "temp", "p1"))
    assert [(alert.patient, hours(alert.onset)) for alert in run.alerts] == [("p1", 1)]
    run.feed(at(3, pao2=45, patient="temp"))
    assert (run.alerts[-1].patient, run.alerts[-1].severity) == ("p1", "severe")
    assert [risk.status for risk in run.risks if risk.patient == "temp"][-1] == "merged"


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abc")), max_size=8), st.booleans())
def test_no_merges_loop_or_lose_a_value(pairs, crossing):
    run = Run(*[at(hour, lactate=hour + 1, patient=name) for hour, name in enumerate("abc")])
    waiting = [merge(5, *pair) for pair in pairs]
    for position in range(100, 300):
        if waiting:
            run.ward.apply(waiting.pop(0), position)
            forwards = run.ward.drain()[1]
            waiting = waiting + forwards if crossing else forwards + waiting
    assert waiting == []
    survivors = [patient for patient in run.ward.patients.values() if not patient.state.merged_into]
    assert {reading[2] for patient in survivors for reading in patient.window.readings()} == {1, 2, 3}


def long_stay():
    for step in range(150):
        hour = step * 0.8
        yield at(hour, **VITALS, fio2=0.5, peep=8, live=True)
        if step % 7 == 3:
            yield at(hour - 2, pao2=60 + step * 37 % 160, known=hour, live=True)
        yield tick(hour + 0.1)


def test_a_crash_after_any_changelog_write_gives_the_same_output():
    entries = list(long_stay())
    whole, writes = Run(), []
    for start in range(0, len(entries), 9):
        writes += whole.feed(*entries[start : start + 9], close=False).ward.changes()
    assert len(whole.alerts) > 2
    for cut in range(0, len(writes), 5):
        again = Run()
        again.ward.restore({key: value for key, value in dict(writes[:cut]).items() if value})
        again.feed(*entries, close=False)
        assert again.risks == whole.risks[len(whole.risks) - len(again.risks) :]
        assert list(again.window().readings()) == list(whole.window().readings())


def test_fusion_carries_on_from_its_changelog_and_drops_repeats():
    entries = list(long_stay())
    first = Run().feed(*entries[:100], close=False)
    second = Run()
    second.fusion.restore(dict(first.fusion.changes()))
    assert first.alerts + second.feed(*entries).alerts == Run(*entries).alerts


def test_state_from_a_newer_release_is_refused():
    run = Run(at(0, **VITALS))
    for store, fresh in ((run.ward, Ward(run.method)), (run.fusion, Fusion(run.alerting))):
        with pytest.raises(InputError, match="format 2"):
            fresh.restore({key: b"\x02" + value[1:] for key, value in store.changes()})
