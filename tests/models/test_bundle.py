import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from ardswatch.models.bundle import SHIPPED, Bundle
from ardswatch.models.engine import Engine
from ardswatch.models.hours import matrix
from ardswatch.models.manifest import check_writable
from ardswatch.processors.errors import InputError
from support.courses import course, worsening
from support.timelines import hours

GOLDEN = Path(__file__).parent / "golden"


def test_a_bundle_of_format_1_opens_and_gives_the_same_results():
    """Never rewrite these files: a later format gets a folder of its own beside them."""
    expected = json.loads((GOLDEN / "bundle-1.expected.json").read_text())
    _, risks, alerts = Engine(model=GOLDEN / "bundle-1").score([course(30, worsening)])
    assert np.array([(risk.risk, risk.risk_sf) for risk in risks]) == pytest.approx(
        np.array(expected["risks"]), abs=2e-6
    )
    assert [[alert.phase, hours(alert.time)] for alert in alerts] == expected["alerts"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m: {"format": 2}, "format 2, from a newer ardswatch"),
        (lambda m: m | {"feature_set": "trends-9"}, "needs the features 'trends-9'"),
        (lambda m: m | {"features": [*m["features"][:-1], "shoe_size"]}, "differ in pao2_charted_gap_h, shoe_size"),
        (lambda m: m | {"features": m["features"][::-1]}, "their order differs"),
        (lambda m: m | {"members": m["members"] | {"pf": "0"}}, "pf.json is missing or damaged"),
        (lambda m: m | {"members": {"../pf": "0"}}, "is damaged"),
        (lambda m: m | {"members": {}}, "which it does not list"),
        (lambda m: m | {"policy": {"threshold": 0.1, "release": 0.2}}, "release"),
        (lambda m: [m], "is damaged"),
    ],
)
def test_a_bundle_that_does_not_fit_is_refused_with_the_reason(tmp_path, change, cause):
    folder = shutil.copytree(GOLDEN / "bundle-1", tmp_path / "bundle")
    (folder / "manifest.json").write_text(json.dumps(change(json.loads((folder / "manifest.json").read_text()))))
    with pytest.raises(InputError, match=cause):
        Bundle(folder)


async def test_the_service_does_not_start_with_such_a_bundle(serve, tmp_path):
    (tmp_path / "manifest.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="from a newer ardswatch"):
        async with serve("agents", engine=Engine(model=tmp_path)):
            pass


def test_other_peoples_files_are_not_written_over(tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "my web app"}')
    with pytest.raises(InputError, match="give an empty folder"):
        check_writable(tmp_path)


def test_a_larger_budget_warns_more_readily():
    bundle = Bundle()
    points = bundle.manifest.operating_points
    assert points["sensitive"].threshold < points["balanced"].threshold < points["specific"].threshold
    assert bundle.policy == points["balanced"]
    assert Bundle(operating_point="specific").policy == Bundle(alert_budget=0.05).policy == points["specific"]
    assert points["sensitive"].threshold < Bundle(alert_budget=0.15).policy.threshold < points["balanced"].threshold


def test_contributions_add_up_to_differences_in_log_odds():
    engine = Engine()
    assessments = engine.score([course(16, worsening)])[0]
    rows = matrix([each.features for each in assessments], len(engine.bundle.features.names))
    risk = engine.bundle.risks(rows)[0]
    assert np.ptp(np.log(risk / (1 - risk)) - engine.bundle.contributions(rows).sum(axis=1)) < 1e-4 < np.ptp(risk)


def test_an_engine_travels_without_its_loaded_model():
    engine = Engine(alert_budget=0.2)
    policy = engine.bundle.policy
    assert len(pickled := pickle.dumps(engine)) < 2000
    assert pickle.loads(pickled).bundle.policy == policy


def test_the_shipped_bundle_has_not_seen_the_demos_people():
    assert Bundle(SHIPPED).manifest.record["cohorts"]["mimic4_demo"]["stays"] == 143 - 45
