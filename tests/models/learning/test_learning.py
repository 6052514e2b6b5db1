import random

import numpy as np
import polars as pl
import pytest

from ardswatch.models.bundle import Bundle
from ardswatch.models.engine import Engine
from ardswatch.models.examples import collect
from ardswatch.models.hours import at_risk, person_of
from ardswatch.models.learning.drift import Drift
from ardswatch.models.learning.outcomes import Outcomes, Tally
from ardswatch.models.learning.promotion import promote
from ardswatch.models.recipes.boosted import BOOSTED
from ardswatch.models.training import train
from ardswatch.processors.errors import InputError
from ardswatch.processors.policy import Policy
from ardswatch.processors.rules import Rules
from ardswatch.processors.variables import ID
from ardswatch.streams.tables import read_stays
from support.courses import course
from support.timelines import at, ms

POLICY = Policy(threshold=0.2, release=0.1, hold_ms=0)


def learn(assessments, policy=POLICY):
    outcomes = Outcomes()
    for assessment in assessments:
        outcomes.apply(assessment, policy)
    return Tally.total(outcomes.tallies.values())


def assessed(stay, risk=lambda hour: 0.05):
    assessments = Engine().score([stay])[0]
    for assessment in assessments:
        assessment.risk = assessment.risk and risk((assessment.clock_ms - ms(0)) / 3_600_000)
    return assessments


def onset_at(hour, length):
    return course(length, lambda now: {"pao2": 70, "fio2": 0.5, "peep": 8} if now == hour else {})


def test_an_hour_is_labelled_only_once_its_horizon_has_passed():
    assert learn(assessed(onset_at(20, 20))).hours == 8  # though the onset is known, or the tally would lean to onsets
    tally = learn(assessed(onset_at(20, 40)))
    assert (tally.hours, tally.observed, tally.onsets, tally.predicted) == (20, 12, 1, pytest.approx(1))


def test_a_discharge_settles_the_last_hours():
    assert learn(assessed(course(5, lambda hour: {}))).hours == 0
    tally = learn(assessed([*course(5, lambda hour: {}), at(6, discharged=1)]))
    assert (tally.hours, tally.observed) == (6, 0)


def test_a_warning_is_true_if_onset_follows_within_12_hours_of_its_end():
    assessments = assessed(onset_at(30, 50), lambda hour: 0.3 if hour in (2, 18, 29) else 0.01)
    tally = learn(assessments)
    assert (tally.warnings, tally.true_warnings) == (3, 2)
    assert learn([*assessments[:40], *assessments]) == tally


def test_a_patient_whose_leaving_was_missed_is_forgotten():
    outcomes = Outcomes()
    for day, patient in ((0, "gone"), (5, "quiet"), (9, "here")):
        assessment = assessed(course(1, lambda hour: {}, patient))[-1]
        assessment.wall_ms = ms(24 * day)
        outcomes.apply(assessment, POLICY)
    outcomes.forget_the_long_gone()
    assert list(outcomes.patients) == ["0::quiet", "0::here"]


def test_too_few_onsets_are_not_promoted(tmp_path):
    with pytest.raises(InputError, match="has seen 1 onsets"):
        promote(Bundle(), learn(assessed(onset_at(20, 40))), tmp_path)


@pytest.fixture(scope="module")
def eicu(shared):
    return read_stays(shared / "data/icu/eicu_demo.parquet")


def test_a_promotion_brings_a_2012_model_within_one_and_a_half_times_on_other_people(shared, eicu, tmp_path):
    old = {"2012": read_stays(shared / "data/icu/challenge2012_a.parquet")[:300]}
    train(BOOSTED, collect(old, "trends", Rules(), 1), tmp_path / "2012")
    engine = Engine(model=tmp_path / "2012")
    hours = collect({"eicu": eicu}, "trends", Rules(), 1).hours.filter(at_risk(), "scored")
    before, after = engine.bundle.risks(hours["features"].to_numpy())[0].sum(), 0
    observed = (hours["lead_pf"] <= 12).sum()
    for half in (0, 1):  # each learns for the other, since one half alone has some 25 onsets
        assessments, _, alerts = engine.score(eicu.where(lambda name, half=half: person_of(name) % 2 == half))
        promote(engine.bundle, learn(assessments, engine.bundle.policy), tmp_path / f"site{half}")
        others = hours.filter(pl.col("person") % 2 != half)["features"].to_numpy()
        after += Bundle(tmp_path / f"site{half}").risks(others)[0].sum()
    assert before / observed > 2.5
    assert 1 / 1.5 < after / observed < 1.5
    promoted = Engine(model=tmp_path / "site1")
    assert promoted.bundle.version != engine.bundle.version
    assert [alert.id for alert in promoted.score(eicu[:400:2])[2]] == [
        each.id for each in engine.score(eicu[:400:2])[2]
    ]
    assert learn(assessments, engine.bundle.policy).warnings <= sum(alert.phase == "end" for alert in alerts)


@pytest.fixture(scope="module")
def samples(eicu):
    """As a unit would give them: each patient's come close together."""
    found = collect({"eicu": eicu[:500]}, "trends", Rules(), 1).inputs["eicu"]
    runs = np.array_split(found, len(found) // 3)
    random.Random(0).shuffle(runs)
    return np.concatenate(runs)[:3000]


@pytest.mark.parametrize(
    ("variable", "factor", "kind"),
    [("weight", 2.2, "level"), ("glucose", 1 / 18, "level"), ("creatinine", np.nan, "presence")],
)
def test_a_feed_that_changes_units_is_noticed(samples, variable, factor, kind):
    drift = Drift(Bundle().manifest.reference)
    assert not [change for sample in samples[:2000] for change in drift.update(sample)]
    assert abs(drift.shift(variable)) < 0.75

    changed = samples[2000:].copy()
    changed[:, ID[variable]] *= factor
    assert {change for sample in changed for change in drift.update(sample)} == {(variable, kind)}
    assert kind == "presence" or abs(drift.shift(variable)) > 1.5
