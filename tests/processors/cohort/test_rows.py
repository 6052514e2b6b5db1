import pytest

from ardswatch.processors.assessing import Method
from ardswatch.processors.cohort.log import StayLogs
from ardswatch.processors.cohort.review import review
from ardswatch.processors.cohort.rows import row_of
from ardswatch.processors.events import RETRACTED, Imaging, Merge
from ardswatch.processors.rules import Rules
from ardswatch.processors.ward import assess_stays
from support.timelines import Run, at, hours, ms, retract

ADMITTED = at(0, admitted=1, age=60, heart_rate=80, spo2=99)


def gas(hour, pao2, **more):
    return at(hour, pao2=pao2, fio2=0.5, peep=8, heart_rate=80, **more)


def study(hour, bilateral, **more):
    return at(hour, Imaging(ms(hour), "report", bilateral, **more))


def rows(*events, confirm=False, risk=lambda hour: 0.01, **rules):
    logs = StayLogs()
    assess_stays([list(events)], Method(Rules(**rules), observer=logs))
    alerts = Run(*events, risk=risk, **rules).alerts
    return [row_of(review(log, alerts, Rules(**rules), confirm), Rules(**rules)) for log in logs.logs.values()]


@pytest.mark.parametrize(
    ("events", "result", "onset", "undetermined"),
    [
        ([], "undetermined", None, "oxygenation: no arterial blood gas"),
        ([at(1, pao2=60)], "undetermined", None, "oxygenation: no gas with a known FiO2"),
        ([gas(1, 200)], "no_hypoxaemia", None, ""),
        ([gas(1, 100), retract(1, "pao2", known=2), gas(3, 200)], "no_hypoxaemia", None, ""),
        ([at(1, age=17), gas(2, 100)], "under_18", 2, ""),
        ([gas(1, 100)], "possible_ards", 1, "imaging: no study within 48 h"),
        ([gas(1, 100), study(2, 0.5)], "possible_ards", 1, "imaging: the study is not conclusive"),
        ([gas(1, 100), study(50, 1)], "possible_ards", 1, "imaging: no study"),
        ([gas(1, 100), study(49, 1)], "ards", 1, "origin"),
        ([gas(1, 100), study(2, 0)], "not_bilateral", 1, ""),
        ([gas(1, 100), study(2, 1), study(2, 1, status=RETRACTED)], "possible_ards", 1, "imaging"),
        ([gas(1, 100), study(2, 0), gas(100, 100), study(101, 1)], "ards", 100, ""),
        ([gas(1, 200), gas(170, 100), study(171, 1)], "late_onset", 170, ""),
        ([gas(3, 100), gas(1, 100, known=4)], "possible_ards", 1, ""),
    ],
)
def test_result(events, result, onset, undetermined):
    (row,) = rows(ADMITTED, *events)
    assert (row.result, hours(row.onset)) == (result, onset)
    assert undetermined in (row.undetermined or "")


def test_each_criterion_has_its_evidence():
    report = study(5, 1, evidence="Bilateral opacities.", cardiac_hint="cardiomegaly")
    (row,) = rows(ADMITTED, at(1, fio2=0.4), at(2, peep=6), at(3, pao2=100), report, gas(8, 45, bnp=900), gas(9, 48))
    assert (row.onset_value, row.pao2, row.fio2, row.peep, row.support) == (250, 100, 0.4, 6, "invasive")
    times = (row.timing_start, row.fio2_time, row.peep_time, row.onset, row.imaging_time, row.worst_time)
    assert [hours(time) for time in times] == [1, 1, 2, 3, 5, 8]
    assert (row.worst_severity, row.worst_value, row.origin) == ("severe", 90, "unknown")
    assert (row.imaging_evidence, row.cardiac_hints) == ("Bilateral opacities.", "cardiomegaly; BNP 900 pg/mL")


@pytest.mark.parametrize(
    ("later", "onset"), [([1.9], None), ([2], 1), ([7], 1), ([7.1], None), ([10, 12], 10), ([1.5, 7.5], 1.5)]
)
def test_a_confirming_value_comes_one_to_six_hours_later(later, onset):
    (row,) = rows(ADMITTED, gas(1, 100), *(gas(hour, 100) for hour in later), confirm=True)
    assert (hours(row.onset), hours(row.first_hypoxaemia)) == (onset, 1)
    assert row.result == ("possible_ards" if onset else "unconfirmed")


def test_the_global_definition_needs_no_gas():
    events = [at(hour, high_flow=1, o2_flow=40, fio2=0.6, spo2=90) for hour in (1, 2)]
    assert rows(ADMITTED, *events)[0].result == "undetermined"
    (row,) = rows(ADMITTED, *events, definition="global")
    assert (row.onset_ratio, row.spo2, row.worst_severity, hours(row.onset)) == ("sf", 90, "ungraded", 2)


def test_a_long_stay_keeps_what_has_left_the_engine():
    films = [study(hour + 1, float(hour == 0)) for hour in range(0, 1400, 20)]
    gases = [gas(hour + 0.5, 40 if hour == 0 else 140) for hour in range(0, 1400, 100)]
    (row,) = rows(ADMITTED, *sorted(films + gases, key=lambda event: event.known_ms))
    assert (row.result, hours(row.onset), hours(row.imaging_time), row.worst_value) == ("ards", 0.5, 1, 80)


def test_hours_from_the_first_warning():
    events = [ADMITTED, *(at(hour, heart_rate=90, spo2=95) for hour in range(1, 12)), gas(12, 100)]
    (row,) = rows(*events, risk=lambda hour: 0.5 if hour in (2, 10, 11) else 0.01)
    assert (row.warning_hours, row.warned_at_onset) == (10, True)
    (row,) = rows(*events, risk=lambda hour: 0.5 if hour == 2 else 0.01)
    assert (row.warning_hours, row.warned_at_onset) == (10, False)
    assert rows(*events)[0].warning_hours is None


def test_share_of_protective_hours():
    #  hour   0  1  2  3  4  5  6  7  8  9  10
    #         -  ?  ok ok mL mL cm cm off
    events = [
        ADMITTED,
        at(1, ventilated=1),
        at(2, tidal_volume=400),
        gas(4, 100, tidal_volume=410),
        at(6, tidal_volume=400, plateau_pressure=31),
        at(8, ventilated=0),
    ]
    (row,) = rows(*events, at(9, height=152.4, male=1), at(10, discharged=1, heart_rate=80))
    assert (row.ventilated_hours, row.judged_hours, row.protective_share) == (7, 6, 0.333)
    assert (row.judged_hours_from_onset, row.protective_share_from_onset, hours(row.end)) == (4, 0, 10)
    (row,) = rows(*events)
    assert (row.protective_share, row.undetermined.split("; ")[-1]) == (None, "ventilation: no height or sex")


def test_a_readmission_is_a_row_of_its_own_with_its_own_warnings():
    events = [ADMITTED, at(1, heart_rate=90), at(2, discharged=1), at(30, admitted=1), gas(31, 100)]
    first, second = rows(*events, risk=lambda hour: 0.5 if hour < 2 else 0.01)
    assert (first.stay, first.result, hours(first.first_warning)) == (1, "undetermined", 0)
    assert (second.stay, hours(second.start), hours(second.onset), second.first_warning) == (2, 30, 31, None)


def test_a_merged_patient_is_counted_once():
    (row,) = rows(ADMITTED, gas(1, 100), at(2, Merge(ms(2), "p2", "")), at(3, patient="p2", heart_rate=80))
    assert (row.patient, hours(row.start), hours(row.onset)) == ("p2", 0, 1)
