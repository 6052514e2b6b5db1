import pytest

from ardswatch.processors.definitions import grade
from ardswatch.processors.events import Imaging
from support.timelines import Run, at, hours, ms


@pytest.mark.parametrize("definition", ["berlin", "global", "global-resource-limited"])
@pytest.mark.parametrize(
    ("pf", "severity"),
    [(100, "severe"), (100.1, "moderate"), (200, "moderate"), (200.1, "mild"), (90 / 0.3, "mild"), (300.1, None)],
)
def test_pf_bands(definition, pf, severity):
    assert grade(definition, "pf", pf, "invasive") == severity
    assert grade(definition, "pf", pf, "less") is None


@pytest.mark.parametrize(
    ("sf", "severity"),
    [(148, "severe"), (148.1, "moderate"), (235, "moderate"), (235.1, "mild"), (315, "mild"), (315.1, None)],
)
def test_sf_bands_belong_to_the_global_definition(sf, severity):
    assert grade("global", "sf", sf, "invasive") == severity
    assert grade("berlin", "sf", sf, "invasive") is None


@pytest.mark.parametrize("support", ["non_invasive", "high_flow"])
@pytest.mark.parametrize(("ratio", "limit"), [("pf", 300), ("sf", 315)])
def test_patients_who_are_not_intubated_get_no_grade(support, ratio, limit):
    assert [grade("global", ratio, value, support) for value in (90, limit, limit + 0.1)] == ["ungraded"] * 2 + [None]


def test_only_the_resource_limited_definition_needs_no_support():
    assert grade("global", "sf", 315, "less") is None
    assert [grade("global-resource-limited", "sf", sf, "less") for sf in (315, 315.1)] == ["ungraded", None]


LOW_GAS = at(10, pao2=80)


@pytest.mark.parametrize(
    ("before", "state"),
    [
        ([at(6, fio2=0.5), at(4, peep=5)], "met"),
        ([at(5.99, fio2=0.5), at(4, peep=5)], "unknown"),
        ([at(6, fio2=0.5), at(3.99, peep=5)], "unknown"),
        ([at(9, peep=5)], "unknown"),
        ([at(9, fio2=0.5, peep=4.9, ventilated=1)], "not_met"),
        ([at(9, fio2=0.5, ventilated=1)], "met"),
        ([at(9, fio2=0.5, peep=5, niv=1, ventilated=0), at(9.5, niv=1, ventilated=0)], "met"),
        ([at(9, fio2=0.5, niv=1, ventilated=0)], "unknown"),
        ([at(8, peep=8), at(9, ventilated=0, fio2=0.5)], "not_met"),
        ([at(9, fio2=0.21)], "not_met"),
        ([at(9, fio2=0.5, high_flow=1, o2_flow=50)], "not_met"),
        # A step down ends the old device's FiO2 and PEEP; a step up ends nothing.
        ([at(8, fio2=0.8, peep=8, ventilated=1), at(9, ventilated=0, niv=1, peep=5)], "unknown"),
        ([at(8, fio2=0.8, peep=8, niv=1), at(9, niv=0, fio2=0.5)], "unknown"),
        ([at(8, fio2=0.8, high_flow=1), at(9, high_flow=0, ventilated=1, peep=8)], "met"),
    ],
)
def test_a_gas_is_paired_with_the_support_in_force(before, state):
    assert Run(*before, LOW_GAS).risks[-1].criteria.oxygenation == state


@pytest.mark.parametrize(("flow", "state"), [(30, "met"), (29, "not_met")])
def test_high_flow_counts_from_30_litres(flow, state):
    run = Run(at(9, fio2=0.5, high_flow=1, o2_flow=flow), LOW_GAS, definition="global")
    assert run.risks[-1].criteria.oxygenation == state


@pytest.mark.parametrize(("altitude_m", "severity"), [(1000, None), (1609, "mild")])
def test_altitude_lowers_the_ratio(altitude_m, severity):
    assert Run(at(0, pao2=140, fio2=0.4, peep=5), altitude_m=altitude_m).risks[-1].severity == severity


def monitored(spo2_by_minute, **settings):
    return [at(minute / 60, spo2=spo2, **settings) for minute, spo2 in enumerate(spo2_by_minute)]


@pytest.mark.parametrize(
    ("spo2", "alerts"), [([90] * 29, 0), ([90] * 120, 1), ([98] * 120, 0), ([90] * 20 + [99] * 10 + [90] * 20, 0)]
)
def test_sf_must_be_valid_and_hold_for_30_minutes(spo2, alerts):
    run = Run(*monitored(spo2, fio2=0.5, peep=8, ventilated=1), definition="global")
    assert [alert.phase for alert in run.alerts] == ["start"] * alerts


def test_a_brief_dip_does_not_worsen_the_sf_grade():
    run = Run(*monitored([96] * 60 + [55] * 7 + [96] * 30, fio2=0.4, peep=8, ventilated=1), definition="global")
    assert [alert.severity for alert in run.alerts] == ["mild"]


def test_fio2_is_estimated_from_flow_only_where_resources_are_limited():
    events = monitored([90] * 60, o2_flow=6)
    assert Run(*events, definition="global").alerts == []
    assert Run(*events, definition="global-resource-limited").alerts[0].evidence.values[0].value == 230.8


HYPOXAEMIA = {"pao2": 80, "fio2": 0.5, "peep": 8}


@pytest.mark.parametrize(("film_hour", "kind"), [(2, "ards"), (1.99, "oxygenation"), (50, "ards")])
def test_imaging_counts_within_48_hours_before(film_hour, kind):
    run = Run(at(film_hour, film_bilateral=0.9), at(50, **HYPOXAEMIA))
    assert run.story == [(50, kind, "start")]


@pytest.mark.parametrize(("film_hour", "confirms"), [(48, True), (48.01, False)])
def test_imaging_counts_within_48_hours_after(film_hour, confirms):
    run = Run(at(0, **HYPOXAEMIA), at(film_hour, Imaging(ms(film_hour), "report", 1.0)))
    assert any(alert.kind == "ards" and hours(alert.onset) == 0 for alert in run.alerts) == confirms


@pytest.mark.parametrize(
    ("finding", "state"),
    [
        ({"film_bilateral": 0.9}, "met"),
        ({"film_bilateral": 0.3}, "unknown"),
        ({"film_bilateral": 0.05}, "not_met"),
        ({"report_bilateral": 1}, "met"),
        ({"report_bilateral": 0.5}, "unknown"),
        ({"report_bilateral": 0}, "not_met"),
        ({}, "unknown"),
    ],
)
def test_imaging_states(finding, state):
    assert Run(at(0, **HYPOXAEMIA, **finding)).risks[-1].criteria.imaging == state


@pytest.mark.parametrize(("onset_hour", "timing", "kind"), [(218, "met", "ards"), (218.1, "not_met", "oxygenation")])
def test_timing_runs_for_a_week_from_the_first_need_for_oxygen(onset_hour, timing, kind):
    run = Run(at(0, admitted=1, fio2=0.21), at(50, o2_flow=2), at(onset_hour, **HYPOXAEMIA, report_bilateral=1))
    assert (run.risks[-1].criteria.timing, run.alerts[-1].kind) == (timing, kind)


def test_timing_falls_back_on_admission_and_unknown_timing_blocks_nothing():
    assert Run(at(0, admitted=1), at(170, spo2=99)).risks[-1].criteria.timing == "not_met"
    run = Run(at(0, fio2=0.21, spo2=60, report_bilateral=1), at(1, spo2=60), definition="global-resource-limited")
    assert (run.risks[-1].criteria.timing, run.alerts[-1].kind) == ("unknown", "ards")
