import msgspec
import numpy as np
import pytest
import xgboost
from sklearn.ensemble import RandomForestClassifier

from ardswatch.models.recipes.exporting import from_forest, from_xgboost, make_tree, medians_of
from ardswatch.models.trees import Tree, Trees


@pytest.fixture(scope="module")
def data():
    chance = np.random.default_rng(0)
    rows = chance.normal(size=(1500, 5)).round(1).astype(np.float32)  # many values lie exactly on a split
    outcome = rows[:, 0] * rows[:, 1] + rows[:, 2] + chance.normal(size=len(rows)) > 0
    rows[chance.random(rows.shape) < 0.15] = np.nan
    return rows, outcome


@pytest.mark.parametrize("depth", [1, 4, 9])
def test_predictions_and_shap_values_are_xgboosts(data, depth):
    rows, outcome = data
    used = xgboost.DMatrix(rows[:, [0, 1, 2, 4]], outcome)
    parameters = {"objective": "binary:logistic", "base_score": 0.5, "max_depth": depth, "nthread": 1}
    booster = xgboost.train(parameters, used, 12)
    trees = from_xgboost(booster, [0, 1, 2, 4], 5)

    assert trees.predict(rows) == pytest.approx(booster.predict(used, output_margin=True), abs=1e-5)
    theirs = booster.predict(used.slice(range(200)), pred_contribs=True)[:, :-1]
    assert trees.shap(rows[:200]) == pytest.approx(np.insert(theirs, 3, 0, axis=1), abs=1e-4)
    assert [trees.predict(row[None])[0] for row in rows[:20]] == trees.predict(rows)[:20].tolist()


@pytest.mark.parametrize(("split", "missing_left"), [(-np.inf, 1), (np.inf, 0)])
def test_a_split_between_missing_and_known_values_can_be_stored(split, missing_left):
    outputs = [1, 0] if missing_left else [0, 1]
    nodes = [1, -1, -1], [2, -1, -1], [0] * 3, [split, *outputs], [missing_left] * 3, [2, 1, 1]
    stored = msgspec.json.encode(make_tree(*map(np.array, nodes), columns=[0], medians=None))
    trees, rows = Trees([msgspec.json.decode(stored, type=Tree)], 1), np.array([[np.nan], [-5], [5]])
    assert trees.predict(rows).tolist() == [1, 0, 0]
    assert trees.shap(rows).ravel() == pytest.approx([0.5, -0.5, -0.5])


def test_a_forest_keeps_its_probabilities_and_fills_gaps_with_medians(data):
    rows, outcome = data
    filled = np.where(np.isnan(rows), medians_of(rows), rows)
    forest = RandomForestClassifier(8, random_state=0).fit(filled, outcome)
    trees = from_forest(forest, range(5), 5, medians_of(rows))
    assert trees.predict(rows) == pytest.approx(forest.predict_proba(filled)[:, 1], abs=1e-5)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"left": [0, -1, -1]}, "form a tree"),
        ({"right": [3, -1, -1]}, "form a tree"),
        ({"feature": [2, 0, 0]}, "feature"),
        ({"cover": [1]}, "length"),
    ],
)
def test_trees_that_would_read_out_of_bounds_are_refused(change, cause):
    stump = {"left": [1, -1, -1], "right": [2, -1, -1], "feature": [0] * 3, "split": [0, 1, 2], "missing_left": [1] * 3}
    with pytest.raises(ValueError, match=cause):
        Trees([Tree(**stump | {"cover": [2, 1, 1]} | change)], 2)
