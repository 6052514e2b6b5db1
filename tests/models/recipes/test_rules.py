import numpy as np
import pytest

from ardswatch.models.recipes.inhalation import PUBLISHED_RULES
from ardswatch.models.recipes.sirus import as_trees, extract_rules, likelihood
from ardswatch.processors.features.inhalation import INHALATION

PATIENT = {"resp_96h_6h_min": 5.0, "resp_96h_6h_mean": 18, "HR_96h_6h_mean": 105, "temp_96h_6h_max": 100}


def test_the_papers_worked_example():
    assert PUBLISHED_RULES[0].output(PATIENT) == 0.864
    outputs = [0.864, 0.684, 0.9, 0.792, 0.733, 0.211, 0.613, 0.636, 0.905, 0.488]
    assert likelihood(PUBLISHED_RULES, PATIENT) == pytest.approx(sum(outputs) / 10)


def test_stored_as_trees_the_rules_give_the_same_likelihood():
    names, limits = INHALATION.names, [5, 9, 16.1, 16.9, 19, 84.3, 99, 100, 102, 110]
    rows = np.random.default_rng(0).choice(limits, (400, len(names))).astype(np.float32)
    trees = as_trees(PUBLISHED_RULES, names, rows, np.median(rows, axis=0))
    expected = [likelihood(PUBLISHED_RULES, dict(zip(names, row, strict=True))) for row in rows]
    assert trees.predict(rows) == pytest.approx(expected)
    assert np.ptp(trees.predict(rows) - trees.shap(rows).sum(axis=1)) < 1e-6


def test_sirus_finds_a_planted_rule_and_repeats_none():
    chance = np.random.default_rng(0)
    rows = chance.uniform(0, 100, (500, 3)).astype(np.float32)
    outcome = chance.random(len(rows)) < np.where(rows[:, 1] < 30, 0.9, 0.1)
    rules = extract_rules(rows, outcome, ["a", "b", "c"])

    (condition,) = rules[0].conditions
    assert (condition.feature, condition.limit) == ("b", pytest.approx(30, abs=4))
    assert sorted(rules[0][1:]) == pytest.approx([0.1, 0.9], abs=0.08)
    outputs = [[rule.output(dict(zip("abc", row, strict=True))) for rule in rules] for row in rows]
    assert np.linalg.matrix_rank(outputs) == len(rules) == 10
