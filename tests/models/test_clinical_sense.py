"""What a clinician would expect of the shipped bundle, through the whole engine."""

from bisect import bisect_right
from itertools import product

import numpy as np
import pytest

from ardswatch.models.engine import Engine
from ardswatch.models.hours import matrix
from ardswatch.processors.features.trends import TRENDS
from ardswatch.processors.times import HOUR_MS, to_ms
from ardswatch.processors.variables import ID
from ardswatch.streams.tables import read_stays
from support.courses import FEEDS, WELL, course, every_ten_seconds, ramp, rewritten
from support.timelines import at, hours

ADMITTED_MS = 1_577_836_800_000  # of every stay in the open sets


@pytest.fixture(scope="module")
def engine():
    return Engine()


@pytest.fixture(scope="module")
def real(shared):
    """The first two days of stays from three kinds of feed."""
    counts = {"mimic4_demo": 60, "eicu_demo": 60, "challenge2012_a": 30}
    stays = [stay for name, count in counts.items() for stay in read_stays(shared / f"data/icu/{name}.parquet")[:count]]
    return [[event for event in stay if event.known_ms <= ADMITTED_MS + 48 * HOUR_MS] for stay in stays]


def warnings(alerts):
    return [alert for alert in alerts if (alert.kind, alert.phase) == ("early_warning", "start")]


def forecasts(engine, stays):
    assessments = engine.score(stays)[0]
    return {(each.patient, each.time_ms): each.risk for each in assessments if each.risk is not None}


@pytest.mark.parametrize(("first", "last"), [(4, 10), (12, 24), (24, 48), (80, 86)])
@pytest.mark.parametrize(("spo2", "resp_rate"), [(88, 32), (91, 28)])
@pytest.mark.parametrize(
    "oxygen", [("o2_flow", 1, 6), ("o2_flow", 2, 15), ("fio2", 0.21, 0.4), ("fio2", 0.3, 0.8)], ids=str
)
def test_a_patient_who_gets_worse_is_warned_of_before_any_gas(engine, first, last, spo2, resp_rate, oxygen):
    ramps = [("spo2", 97, spo2), ("resp_rate", 16, resp_rate), oxygen]
    stay = course(last + 1, lambda hour: {name: ramp(hour, first, last, *ends) for name, *ends in ramps})
    _, risks, alerts = engine.score([stay])

    (warning,) = warnings(alerts)
    assert first < hours(warning.time) <= last + 1
    assert risks[-1].risk > 3 * risks[first].risk and risks[-1].risk_sf > risks[first].risk_sf
    assert {"spo2", "resp_rate", "oxygen"} <= {driver.feature for driver in warning.evidence.drivers}


def test_a_warning_says_in_words_what_changed(engine):
    ramps = [("spo2", 97, 88), ("resp_rate", 16, 32), ("fio2", 0.4, 0.6)]
    stay = course(30, lambda hour: {name: ramp(hour, 24, 25, *ends) for name, *ends in ramps})
    drivers = warnings(engine.score([stay])[2])[0].evidence.drivers
    assert {driver.text for driver in drivers} >= {
        "FiO2 rose from 0.40 to 0.60 in 6 h",
        "SpO2 fell from 97 to 88% in 6 h",
        "respiratory rate rose from 16 to 32/min in 6 h",
    }
    assert [driver.contribution for driver in drivers] == sorted((each.contribution for each in drivers), reverse=True)


def test_no_warning_of_a_real_patient_leads_with_the_clock(engine, real):
    leading = [alert.evidence.drivers[0].feature for alert in warnings(engine.score(real)[2])]
    assert len(leading) > 40 and "admission" not in leading


@pytest.mark.parametrize("point", ["sensitive", "balanced", "specific"])
def test_normal_vital_signs_at_admission_are_not_warned_of(point):
    charted = [WELL, {"heart_rate": 88, "spo2": 97}, {"heart_rate": 80, "sbp": 120}]
    stays = [
        [at(hour, patient=str(number), admitted=1, age=70, **values) for hour in (0, 0.5, 1, 2)]
        for number, values in enumerate(charted)
    ]
    _, risks, alerts = Engine(operating_point=point).score(stays)
    assert all(risk.risk for risk in risks) and not alerts


def test_stable_patients_on_room_air_are_not_warned_of(engine):
    charted = [{}, {"fio2": 0.21}, {"o2_flow": 0, "ventilated": 0}, {"fio2": 0.21, "spo2": 95, "resp_rate": 19}]
    gas = {"pao2": 92, "paco2": 40, "ph": 7.4}
    stays = [
        course(
            72, lambda h, v=values, g=gases: v | (gas if g and h % 12 == 2 else {}), f"p{number}", age=age, weight=kg
        )
        for number, (values, gases, age, kg) in enumerate(product(charted, (False, True), (25, 60, 88), (55, 120)))
    ]
    _, risks, alerts = engine.score(stays)
    assert not alerts
    assert sum(risk.risk is not None for risk in risks) >= 72 * len(stays)


@pytest.mark.parametrize(("variable", "factor"), [("pao2", 0.95), ("pao2", 0.6), ("fio2", 1.3)])
@pytest.mark.parametrize(("first", "last"), [(0, 48), (0, 8), (16, 30)])
def test_a_worse_pf_never_lowers_the_risk(engine, real, variable, factor, first, last):
    def worse(time_ms, each, value):
        if each != ID[variable] or not first <= (time_ms - ADMITTED_MS) / HOUR_MS <= last:
            return value
        return min(1, value * factor) if variable == "fio2" else max(20, value * factor)

    before, after = forecasts(engine, real[::2]), forecasts(engine, [rewritten(stay, worse) for stay in real[::2]])
    changes = np.array([after[key] - before[key] for key in before.keys() & after.keys()])
    assert changes.min() >= 0 and changes.max() > 0


def test_every_feature_moves_both_risks_only_in_its_stated_direction(engine, real):
    blobs = [each.features for each in engine.score(real)[0] if each.features]
    rows = matrix(blobs[::5], len(TRENDS.names))
    before = np.array(engine.bundle.risks(rows))
    for column, feature in enumerate(TRENDS.features):
        raised = rows.copy()
        raised[:, column] += 0.1 + 0.2 * np.abs(raised[:, column])
        change = np.array(engine.bundle.risks(raised)) - before
        if feature.effect is None:
            assert not change.any(), feature
        assert (change * (feature.effect or 0)).min() >= -1e-9, feature


@pytest.mark.parametrize("hold", [False, True])
def test_the_sampling_rate_hardly_shows(engine, real, hold):
    pairs = []
    for seed, stay in enumerate(real[:120:15]):
        stay = [event for event in stay if event.known_ms <= ADMITTED_MS + 28 * HOUR_MS]
        dense = engine.score([every_ten_seconds(stay, seed, hold)])[0]
        times_ms = [each.time_ms for each in dense]
        charted = [each for each in engine.score([stay])[0] if each.risk and each.time_ms > ADMITTED_MS + 2 * HOUR_MS]
        pairs += [(each.risk, dense[bisect_right(times_ms, each.time_ms) - 1].risk) for each in charted]
    hourly, monitored = np.array([pair for pair in pairs if pair[1] is not None]).T
    assert len(hourly) > max(150, 0.97 * len(pairs))
    middle, high = np.quantile(np.abs(monitored / hourly - 1), [0.5, 0.95])
    assert middle < 0.08 and high < 0.35
    assert monitored.mean() == pytest.approx(hourly.mean(), rel=0.05)


@pytest.mark.parametrize("feed", FEEDS)
def test_silence_on_one_feed_never_raises_a_steady_patients_risk(engine, feed):
    states = [
        {},
        {"o2_flow": 3, "spo2": 94, "resp_rate": 22},
        {"fio2": 0.3, "peep": 5, "ventilated": 1},
        {"fio2": 0.45, "peep": 10, "spo2": 95, "heart_rate": 105},
    ]
    labs = {"pao2": 150, "paco2": 41, "ph": 7.39, "lactate": 1.2, "creatinine": 1}
    stays = [
        course(96, lambda h, state=state: state | (labs if h % 4 == 0 else {}), f"p{number}")
        for number, state in enumerate(states)
    ]
    lost_ms = stays[0][0].known_ms + 48 * HOUR_MS
    cut = [rewritten(stay, lambda ms, v, value: None if v in FEEDS[feed] and ms > lost_ms else value) for stay in stays]
    whole, without = forecasts(engine, stays), forecasts(engine, cut)
    assert all(risk <= whole[patient, min(ms, lost_ms)] for (patient, ms), risk in without.items())
    assert all(to_ms(alert.time) <= lost_ms for alert in warnings(engine.score(cut)[2]))


@pytest.mark.parametrize("feed", FEEDS)
@pytest.mark.parametrize("lost_at_hour", [-1, 12])
def test_losing_a_feed_warns_of_no_more_real_patients(engine, real, feed, lost_at_hour):
    """A frozen value may keep a risk up that would have fallen, so a few patients differ, both ways."""
    lost_ms = ADMITTED_MS + lost_at_hour * HOUR_MS
    cut = [rewritten(stay, lambda ms, v, value: None if v in FEEDS[feed] and ms > lost_ms else value) for stay in real]
    whole = engine.score(real)[2]
    hypoxaemic = {alert.patient for alert in whole if alert.kind == "oxygenation"}
    before, after = (
        {each.patient for each in warnings(alerts)} - hypoxaemic for alerts in (whole, engine.score(cut)[2])
    )
    assert len(after - before) <= 0.03 * len(real)
    assert len(after) <= len(before) + 2
