import pytest

from ardswatch.processors.scores import lips, mews, news2, rox, sirs

EDGES = [  # both sides of every limit in the published charts
    (news2, "resp_rate", {8: 3, 9: 1, 11: 1, 12: 0, 20: 0, 21: 2, 24: 2, 25: 3}),
    (news2, "spo2", {91: 3, 92: 2, 93: 2, 94: 1, 95: 1, 96: 0}),
    (news2, "sbp", {90: 3, 91: 2, 100: 2, 101: 1, 110: 1, 111: 0, 219: 0, 220: 3}),
    (news2, "heart_rate", {40: 3, 41: 1, 50: 1, 51: 0, 90: 0, 91: 1, 110: 1, 111: 2, 130: 2, 131: 3}),
    (news2, "temperature", {35: 3, 35.1: 1, 36: 1, 36.1: 0, 38: 0, 38.04: 0, 38.1: 1, 39: 1, 39.1: 2}),
    (news2, "gcs", {14: 3, 15: 0}),
    (news2, "fio2", {0.21: 0, 0.24: 2}),
    (news2, "o2_flow", {0: 0, 0.5: 2}),
    (mews, "sbp", {70: 3, 71: 2, 80: 2, 81: 1, 100: 1, 101: 0, 199: 0, 200: 2}),
    (mews, "heart_rate", {40: 2, 41: 1, 50: 1, 51: 0, 100: 0, 101: 1, 110: 1, 111: 2, 129: 2, 130: 3}),
    (mews, "resp_rate", {8: 2, 9: 0, 14: 0, 15: 1, 20: 1, 21: 2, 29: 2, 30: 3}),
    (mews, "temperature", {34.9: 2, 35: 0, 38.4: 0, 38.5: 2}),
    (sirs, "temperature", {35.9: 1, 36: 0, 38: 0, 38.1: 1}),
    (sirs, "heart_rate", {90: 0, 91: 1}),
    (sirs, "resp_rate", {20: 0, 21: 1}),
    (sirs, "paco2", {31: 1, 32: 0}),
    (sirs, "wbc", {3.9: 1, 4: 0, 12: 0, 12.1: 1}),
    (lips, "fio2", {0.35: 0, 0.36: 2}),
    (lips, "o2_flow", {4: 0, 5: 2}),
    (lips, "resp_rate", {30: 0, 31: 1.5}),
    (lips, "spo2", {94: 1, 95: 0}),
    (lips, "ph", {7.34: 1.5, 7.35: 0}),
    (lips, "albumin", {3.4: 1, 3.5: 0}),
]


@pytest.mark.parametrize(("score", "variable", "points"), EDGES)
def test_each_band_has_its_published_limits(score, variable, points):
    assert {value: score({variable: value}).points for value in points} == points


def test_an_item_with_two_measures_counts_once():
    assert sirs({"resp_rate": 30, "paco2": 25}).points == 1
    assert lips({"fio2": 0.6, "o2_flow": 10}).points == 2


def test_lips_says_what_it_lacks_and_counts_diabetes_only_with_sepsis():
    score = lips({"height": 170, "weight": 100, "sepsis": 1, "diabetes": 1, "shock": 1, "pneumonia": 0})
    assert score.points == 1 + 1 - 1 + 2
    assert {"oxygen", "spo2", "aspiration"} <= set(score.missing)
    assert not {"bmi", "shock", "pneumonia"} & set(score.missing)


def test_a_missing_fio2_is_not_room_air():
    assert "oxygen" in news2({"spo2": 90}).missing
    assert rox({"spo2": 90, "resp_rate": 20, "o2_flow": 3}) == pytest.approx(15)
