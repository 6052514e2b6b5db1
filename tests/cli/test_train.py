import json

import polars as pl
import pytest

from ardswatch.models.engine import Engine
from ardswatch.processors.errors import InputError
from ardswatch.streams.tables import read_stays
from support.courses import course, load_referee, run_command, worsening

pytestmark = pytest.mark.usefixtures("few_trees")


def judge(shared, events, model, folder):
    risks, alerts = folder / "risks.parquet", folder / "alerts.jsonl"
    assert run_command("score", events, "--model", model, "--risks", risks, "--alerts", alerts).exit_code == 0
    return load_referee(shared).judge(events, risks, "pf", alerts)


@pytest.fixture(scope="module")
def trained(few_trees, demo_sets, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    result = run_command("train", "early-warning", *demo_sets, "--out", folder, "--alert-budget", "15%")
    return folder, json.loads(result.stdout)


def test_the_record_says_what_was_learned_from(trained):
    _, record = trained
    assert record["cohorts"]["mimic3_demo"] == {"stays": 136, "onsets_pf": 21, "onsets_sf": 40}
    assert record["calibration"]["alerts_share_of_hours"] == pytest.approx(0.15, abs=0.015)


def test_a_bundle_carries_over_to_other_hospitals_and_can_be_calibrated_there(shared, trained, tmp_path):
    events = shared / "data/icu/eicu_demo.parquet"
    run_command("calibrate", events, "--model", trained[0], "--alert-budget", "0.08", "--out", tmp_path / "site")
    figures = judge(shared, events, tmp_path / "site", tmp_path)
    assert figures["auroc_6h"] > 0.75
    assert figures["predicted_over_observed"] == pytest.approx(1, abs=0.2)
    assert figures["alerts_share_of_hours"] == pytest.approx(0.08, abs=0.01)


@pytest.mark.parametrize(
    "model", ["eards", "inhalation --trees 10", "inhalation --kind published", "inhalation --kind sirus --trees 10"]
)
def test_the_papers_models_train_and_run_in_the_engine(demo_sets, tmp_path, model):
    record = json.loads(run_command("train", *model.split(), *demo_sets, "--out", tmp_path).stdout)
    _, risks, alerts = Engine(model=tmp_path, alert_budget=0.3).score([*read_stays(demo_sets[1])[:20]])

    assert {risk.model for risk in risks} == {record["model"]}
    assert len({risk.risk for risk in risks}) > 8
    assert any(alert.evidence.drivers for alert in alerts if alert.kind == "early_warning")
    assert len(record.get("rules", range(10))) == 10


def test_stays_with_no_pao2_give_a_bundle_for_sf_alone(shared, tmp_path):
    events = pl.read_parquet(shared / "data/icu/mimic3_demo.parquet").filter(pl.col("variable") != "pao2")
    events.write_parquet(tmp_path / "events.parquet")
    result = run_command("train", "early-warning", tmp_path / "events.parquet", "--out", tmp_path / "bundle")
    assert "gives no `risk`" in result.stderr
    _, risks, alerts = Engine(model=tmp_path / "bundle").score([course(20, worsening)])
    assert risks[-1].risk is None and risks[-1].risk_sf and not alerts


def test_each_risk_is_calibrated_on_cohorts_that_have_its_onsets(demo_sets, tmp_path):
    for path, lacking in zip(demo_sets, ("spo2", "pao2"), strict=True):
        pl.read_parquet(path).filter(pl.col("variable") != lacking).write_parquet(tmp_path / f"no_{lacking}.parquet")
    result = run_command("train", "early-warning", *tmp_path.glob("*.parquet"), "--out", tmp_path / "bundle")
    calibration = json.loads(result.stdout)["calibration"]
    assert (calibration["cohorts"], calibration["onsets"]) == (["no_spo2"], {"pf": 21, "sf": 33})


def test_too_few_onsets_are_refused(tmp_path):
    rows = "".join(f"p,2026-01-01T{hour:02}:00Z,{name},90\n" for hour in range(20) for name in ("spo2", "heart_rate"))
    (tmp_path / "events.csv").write_text("patient,time,variable,value\n" + rows)
    with pytest.raises(InputError, match="too few onsets to learn from"):
        run_command("train", "early-warning", tmp_path / "events.csv", "--out", tmp_path / "bundle")


@pytest.mark.parametrize("budget", ["20", "nan", "0", "lots"])
def test_a_budget_that_is_no_share_is_refused(demo_sets, budget):
    result = run_command("score", demo_sets[0], "--alert-budget", budget)
    assert result.exit_code == 2 and "--alert-budget" in result.stderr
