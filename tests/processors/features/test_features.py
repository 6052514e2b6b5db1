import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ardswatch.processors.assessing import Method
from ardswatch.processors.features.sets import FEATURE_SETS
from ardswatch.processors.rules import Rules
from ardswatch.processors.ward import assess_stays
from support.courses import WELL, course, worsening
from support.timelines import at


def last(name, stay):
    features = FEATURE_SETS[name]
    blob = assess_stays([stay], Method(Rules(), features))[-1].features
    return dict(zip(features.names, np.frombuffer(blob, np.float32).tolist(), strict=True))


@pytest.mark.parametrize("name", FEATURE_SETS)
def test_a_feature_set_keeps_the_meaning_that_stored_bundles_rely_on(name):
    expected = json.loads(Path(__file__).with_name("golden.json").read_text())[name]
    known = {key: value for key, value in last(name, course(27, worsening)).items() if value == value}
    assert known == pytest.approx(expected, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("name", FEATURE_SETS)
@pytest.mark.parametrize("stay", [course(27, worsening), course(2, worsening), [at(0, pao2=90, paco2=40)]], ids=len)
def test_no_sentence_shows_a_missing_value(name, stay):
    features, values = FEATURE_SETS[name], last(name, stay)
    sentences = [features.describe(topic, values) for topic in {feature.topic for feature in features.features}]
    assert not [text for text in sentences if text and ("nan" in text or "_" in text)]


def test_trends_read_levels_ratios_and_ages():
    found = last("trends", course(27, worsening, height=200, weight=100))
    expected = {
        "spo2": 90,
        "spo2_6h_ago": 92,
        "fio2": 0.5,
        "fio2_6h_ago": 0.45,
        "pf": 166 / 0.5,
        "pf_before": 172 / 0.4,
        "pf_mean_24h": (166 / 0.5 + 172 / 0.4 + 178 / 0.3 + 184 / 0.3) / 4,
        "gas_age_h": 3,
        "gases_3h": 0,
        "gases_12h": 2,
        "support_age_h": 4,
        "support_began_h": 23,
        "sf": 180,
        "bmi": 25,
        "hours_in_unit": 27,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_an_artefact_across_two_slots_does_not_show():
    minutes = [at(second / 3600, **WELL | {"spo2": 60 if second >= 3570 else 97}) for second in range(0, 3601, 10)]
    assert last("trends", minutes)["spo2"] == 97


def test_oxygen_flow_replaces_the_fio2_after_extubation():
    stay = [at(0, **WELL, fio2=0.6, peep=5, ventilated=1), at(2, **WELL, ventilated=0, o2_flow=3)]
    found = last("trends", stay)
    assert (found["fio2"], found["support_age_h"]) == pytest.approx((0.3, 24))
    assert np.isnan(last("trends", [at(0, **WELL)])["fio2"])


def test_eards_takes_statistics_of_two_hour_medians_carried_forward():
    chance = np.random.default_rng(0)
    times_h = np.r_[np.arange(0, 9, 0.5), np.arange(15, 20.25, 0.25)]
    series = pd.Series(chance.integers(60, 140, len(times_h)).astype(float), (20 - times_h) // 2)
    bins = series.groupby(level=0).median().reindex(range(10, -1, -1)).ffill().iloc[-8:]
    found = last("eards", [at(hour, heart_rate=value, sbp=120) for hour, value in zip(times_h, series, strict=True)])

    skew = ((bins - bins.mean()) ** 3).mean() / bins.std(ddof=0) ** 3
    expected = {"min": bins.min(), "max": bins.max(), "median": bins.median(), "std": bins.std(ddof=0), "skew": skew}
    assert {name: found[f"heart_rate_{name}"] for name in expected} == pytest.approx(expected, rel=1e-5)
    assert (found["sbp_std"], found["ventilation"]) == (0, 0) and np.isnan(found["spo2_min"])


def test_the_inhalation_window_is_90_hours_and_in_fahrenheit():
    found = last(
        "inhalation", course(100, lambda hour: {"heart_rate": 20 + hour, "temperature": 40 if hour == 50 else 37})
    )
    assert [found[f"HR_96h_6h_{each}"] for each in ("min", "mean", "max")] == [31, 75.5, 120]
    assert (found["temp_96h_6h_min"], found["temp_96h_6h_max"]) == pytest.approx((98.6, 104))
