import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from ardswatch.models.detector.figures import figures
from ardswatch.models.detector.fitting import folds
from ardswatch.models.detector.labels import Truth
from ardswatch.processors.times import HOUR_MS


def sample(size, shift=0.0, copies=1):
    noise = np.random.default_rng(1)
    probabilities = noise.uniform(0, 0.7, size).round(2).repeat(copies)
    ards = noise.uniform(size=size).repeat(copies) < probabilities
    truths = [Truth(str(at // copies), bool(case), 0 if case else None) for at, case in enumerate(ards)]
    return (
        ards,
        probabilities,
        figures(truths, probabilities + shift, [3 * HOUR_MS if p >= 0.4 else None for p in probabilities]),
    )


def test_figures_agree_with_scikit_learn_and_with_counting():
    ards, probabilities, found = sample(300)
    called = probabilities >= 0.4
    expected = {
        "auroc": roc_auc_score(ards, probabilities),
        "auprc": average_precision_score(ards, probabilities),
        "sensitivity": called[ards].mean(),
        "specificity": 1 - called[~ards].mean(),
        "ppv": ards[called].mean(),
        "delay_hours_median": 3,
    }
    assert {name: found[name]["value"] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert all(found[name]["low"] <= found[name]["value"] <= found[name]["high"] for name in expected)


@pytest.mark.parametrize("shift", [0, 0.25])
def test_ici_is_the_size_of_a_known_miscalibration(shift):
    assert sample(2000, shift)[2]["ici"]["value"] == pytest.approx(shift, abs=0.03)


def test_more_stays_of_the_same_people_do_not_narrow_an_interval():
    once, five_times = (sample(100, copies=copies)[2]["auroc"] for copies in (1, 5))
    assert five_times == pytest.approx(once, abs=0.005)


def test_what_the_stays_do_not_define_is_null():
    found = figures([Truth("a", False, None), Truth("b", False, None)], np.array([0.1, 0.1]), [None, None])
    assert (found["auroc"], found["ppv"], found["delay_hours_median"]) == (None, None, None)
    assert found["specificity"]["value"] == 1


def test_no_person_is_on_both_sides_of_a_fold():
    truths = [Truth(str(at % 20), at % 20 < 10, None) for at in range(60)]
    splits = folds(truths, np.arange(60))
    assert sorted(stay for _, held_out in splits for stay in held_out) == list(range(60))
    assert not any(set(training % 20) & set(held_out % 20) for training, held_out in splits)
