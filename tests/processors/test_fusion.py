from itertools import product
from typing import get_args

import pytest

from ardswatch.processors.actions import Action
from ardswatch.processors.assessment import Detection
from ardswatch.processors.conditions import Shown
from ardswatch.processors.episodes import ANNOUNCEMENTS, TOLD_AFTER, Told
from ardswatch.processors.events import CORRECTED, RETRACTED, Imaging
from ardswatch.processors.times import HOUR_MS
from support.timelines import Run, at, hours, ms, retract

VITALS = {"heart_rate": 90, "spo2": 95}


def gas(hour, pf, **more):
    return at(hour, pao2=pf / 2, fio2=0.5, peep=8, **VITALS, **more)


def film(hour, probability, study="S1"):
    return at(hour, Imaging(ms(hour), "film", probability, study))


def report(hour, probability, known, study="S1", **more):
    return at(hour, Imaging(ms(hour), "report", probability, study, "A sentence.", **more), known=known)


@pytest.mark.parametrize(("told", "shown"), list(product(get_args(Told), get_args(Shown))))
def test_subscribers_are_left_with_an_open_episode_exactly_when_there_is_one(told, shown):
    phases = ANNOUNCEMENTS.get((told, shown))
    assert ((TOLD_AFTER[phases[-1]] if phases else told) == "open") == (shown == "open")


def test_one_deterioration_is_one_episode_that_escalates_and_ends_after_12_clear_hours():
    run = Run(
        gas(0, 280), gas(2, 320), gas(4, 190), gas(6, 250), gas(8, 90), gas(10, 350), at(19, **VITALS), at(20, **VITALS)
    )
    assert [(hour, phase) for hour, _, phase in run.story] == [
        (0, "start"),
        (4, "escalate"),
        (8, "escalate"),
        (20, "end"),
    ]
    assert [alert.priority for alert in run.alerts[:3]] == ["low", "medium", "high"]
    assert len({alert.episode for alert in run.alerts}) == 1
    assert len({alert.id for alert in run.alerts}) == 4
    assert run.feed(gas(30, 250)).alerts[-1].episode != run.alerts[0].episode


def test_an_episode_with_no_further_gas_ends_after_48_hours():
    assert Run(gas(0, 280), at(47, **VITALS), at(48, **VITALS)).story[1:] == [(48, "oxygenation", "end")]


def test_a_warning_has_hysteresis_and_ends_at_onset():
    risks = [0.05, 0.25, 0.15, 0.25, 0.05, 0.15, 0.05, 0.05, 0.05, 0.3, 0.3]
    run = Run(*[at(hour, **VITALS) for hour in range(10)], gas(10, 250), risk=lambda hour: risks[int(hour)])
    warned = [(hour, phase) for hour, kind, phase in run.story if kind == "early_warning"]
    assert warned == [(1, "start"), (8, "end"), (9, "start"), (10, "end")]
    assert run.risks[-1].risk == 1


def test_a_late_gas_is_announced_when_known_with_its_draw_time_as_onset():
    run = Run(at(0, fio2=0.5, peep=8), at(1.5, fio2=0.25), at(1, pao2=100, known=2))
    assert run.story == [(2, "oxygenation", "start")]
    assert hours(run.alerts[0].onset) == 1
    assert {value.variable: value.value for value in run.alerts[0].evidence.values} == {
        "pf": 200,
        "pao2": 100,
        "fio2": 0.5,
        "peep": 8,
    }


@pytest.mark.parametrize(
    "change",
    [
        retract(1, "pao2", known=2),
        at(1, pao2=200, status=CORRECTED, known=2),
        at(0.5, fio2=0.25, known=2),
        retract(0, "peep", known=2),
    ],
)
def test_an_alert_is_withdrawn_when_what_it_rested_on_changes(change):
    run = Run(at(0, fio2=0.5, peep=8), at(1, pao2=100), change)
    assert run.story == [(1, "oxygenation", "start"), (2, "oxygenation", "withdraw")]
    assert run.risks[-1].onset is None


def test_a_corrected_grade_is_withdrawn_and_announced_anew():
    run = Run(gas(0, 90), at(0, pao2=140, status=CORRECTED, known=1))
    assert [(alert.phase, alert.severity) for alert in run.alerts] == [
        ("start", "severe"),
        ("withdraw", "severe"),
        ("start", "mild"),
    ]


def test_a_film_turns_oxygenation_into_ards_and_its_report_can_turn_it_back():
    run = Run(gas(0, 180), film(1, 0.9), report(1, 0, known=3))
    assert run.story == [
        (0, "oxygenation", "start"),
        (1, "oxygenation", "end"),
        (1, "ards", "start"),
        (3, "ards", "withdraw"),
        (3, "oxygenation", "start"),
    ]
    assert len({alert.id for alert in run.alerts}) == 5
    assert run.risks[-1].criteria.oxygenation == "met"


def test_a_report_replaces_only_its_own_study():
    assert Run(gas(0, 180), film(1, 0.9), report(1.1, 0, known=3, study="S2")).risks[-1].criteria.imaging == "met"
    assert Run(gas(0, 180), report(1, 0, known=2), film(1, 0.9)).risks[-1].criteria.imaging == "not_met"


def test_a_withdrawn_report_gives_way_to_its_film_and_stays_withdrawn():
    clear = report(1, 0, known=2)
    run = Run(gas(0, 180), film(1, 0.9), clear, report(1, 0, known=3, status=RETRACTED), clear)
    assert run.story[-1] == (3, "ards", "start")


def test_imaging_brings_a_warning_forward_and_never_lowers_the_risk():
    def run(*imaging):
        return Run(at(0, **VITALS), *imaging, at(25, **VITALS), risk=lambda _: 0.12)

    assert [risk.fused_risk for risk in run(film(1, 0.01)).risks] == [0.12] * 3
    assert run().alerts == []
    raised = run(film(1, 0.95))
    assert raised.story == [(1, "early_warning", "start")]
    assert raised.risks[1].fused_risk > raised.risks[2].fused_risk > raised.risks[2].risk == 0.12


def test_evidence_leaves_the_heart_to_the_clinician_and_notes_proning():
    run = Run(
        report(0, 1, known=0, cardiac_hint="cardiomegaly"), at(1, pao2=80, fio2=0.6, peep=10, ventilated=1, bnp=900)
    )
    notes = " ".join(run.alerts[0].evidence.notes)
    assert all(words in notes for words in ("A sentence.", "cardiomegaly", "BNP is 900", "proning"))
    assert (run.alerts[0].kind, run.risks[-1].criteria.origin) == ("ards", "unknown")


@pytest.mark.parametrize(
    ("values", "flagged"),
    [
        ({"tidal_volume": 365, "height": 152.4, "male": 0}, True),
        ({"tidal_volume": 364, "height": 152.4, "male": 0}, False),
        ({"tidal_volume": 365, "height": 152.4, "male": 1}, False),
        ({"tidal_volume": 900, "height": 152.4}, False),
        ({"tidal_volume": 900, "male": 0}, False),
        ({"plateau_pressure": 31}, True),
        ({"plateau_pressure": 30}, False),
    ],
)
def test_ventilation_limits(values, flagged):
    assert Run(at(0, **values), gas(1, 350, report_bilateral=1)).alerts == []
    kinds = [alert.kind for alert in Run(at(0, **values), gas(1, 180, report_bilateral=1)).alerts]
    assert kinds == ["ards"] + ["ventilation"] * flagged


def test_a_ventilation_alert_ends_after_two_protective_hours():
    later = [at(hour, plateau_pressure=25) for hour in (1, 2)]
    assert Run(gas(0, 180, report_bilateral=1, plateau_pressure=35), *later).story[2:] == [(2, "ventilation", "end")]


def action(kind, hour, **more):
    return Action(f"{kind}{hour}", "p1", "", kind, "nurse", ms(hour), **more)


def paged(run):
    return [
        (hours(a.time), a.kind, a.phase)
        for a in run.alerts
        if a.phase in ("start", "escalate") and not (a.silenced or a.replay)
    ]


def test_a_snooze_lapses_with_a_reminder_unless_the_episode_was_acknowledged():
    def run(acknowledge):
        result = Run(gas(0, 250, live=True)).feed(action("snooze", 0.5, snooze_ms=HOUR_MS))
        if acknowledge:
            result.feed(action("acknowledge", 0.6, episode=result.alerts[0].episode))
        return result.feed(gas(1, 250, live=True), gas(2, 250, live=True))

    assert paged(run(False)) == [(0, "oxygenation", "start"), (2, "oxygenation", "escalate")]
    assert paged(run(True)) == [(0, "oxygenation", "start")]
    assert run(True).risks[-1].acknowledged == (run(True).alerts[0].episode,)


def test_a_verdict_lasts_a_day_and_yields_to_worse_severity():
    def run(hour, pf):
        return Run(gas(0, 250, live=True)).feed(action("cardiac_cause", 1), gas(hour, pf, live=True))

    assert (run(24, 250).risks[-1].criteria.origin, len(paged(run(24, 250)))) == ("not_met", 1)
    assert (run(25, 250).risks[-1].criteria.origin, len(paged(run(25, 250)))) == ("unknown", 2)
    assert (run(2, 150).risks[-1].review, paged(run(2, 150))[-1]) == (None, (2, "oxygenation", "escalate"))


def test_a_snooze_silences_a_new_warning_but_not_an_onset():
    run = Run(at(0, **VITALS, live=True), risk=lambda hour: hour / 2).feed(action("snooze", 0.5, snooze_ms=4 * HOUR_MS))
    assert paged(run.feed(at(1, **VITALS, live=True), gas(2, 250, live=True))) == [(2, "oxygenation", "start")]
    assert run.alerts[0].silenced


def test_a_backlog_pages_no_one_until_it_reaches_the_present():
    run = Run(
        gas(0, 250, live=True, known=20), gas(10, 150, live=True, known=20), at(19.9, **VITALS, live=True, known=20)
    )
    assert [(alert.phase, alert.replay) for alert in run.alerts] == [
        ("start", True),
        ("escalate", True),
        ("escalate", False),
    ]


def test_a_trained_detector_opens_an_ards_episode():
    def detector(window, assessment):
        return Detection(0.9, ms(1)) if assessment.clock_ms >= ms(1) else Detection(0.1)

    run = Run(*[at(hour, **VITALS) for hour in range(3)], at(3, discharged=1), detector=detector)
    assert run.story == [(1, "ards", "start"), (3, "ards", "end")]
