import json
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from ardswatch.processors.errors import InputError
from support.courses import load_referee, run_command

GOLDEN = Path(__file__).parents[1] / "models/golden/bundle-1"


@pytest.fixture(scope="module")
def evaluated(demo_sets, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluation")
    events = shutil.copy(demo_sets[0], folder / "<b>unit & co.parquet")
    files = "--html", folder / "report.html", "--json", folder / "report.json"
    run_command("evaluate", events, *files, "--compare", GOLDEN, "--bootstrap", 20)
    return json.loads((folder / "report.json").read_text()), folder / "report.html"


def assert_agrees_with_referee(shared, report, events, folder):
    risks, alerts = folder / "risks.parquet", folder / "alerts.jsonl"
    run_command("score", events, "--risks", risks, "--alerts", alerts)
    expected = load_referee(shared).judge(events, risks, report["onset"], alerts if report["onset"] == "pf" else None)
    assert {name: report[name] for name in expected} == pytest.approx(expected, abs=0.0011)


def test_the_figures_are_the_referees(shared, demo_sets, evaluated, tmp_path):
    assert_agrees_with_referee(shared, evaluated[0], demo_sets[0], tmp_path)


def test_so_are_those_of_the_sf_onset(shared, demo_sets, tmp_path):
    result = run_command("evaluate", demo_sets[1], "--onset", "sf", "--bootstrap", 0, "--html", tmp_path / "r.html")
    report = json.loads(result.stdout)
    assert_agrees_with_referee(shared, report, demo_sets[1], tmp_path)
    assert "was fitted to a cohort named mimic4_demo" in report["cautions"][0]


def test_the_report_has_intervals_comparators_and_the_cost_of_late_labs(evaluated):
    report, _ = evaluated
    low, high = report["intervals"]["auroc_6h"]
    assert low < report["auroc_6h"] < high
    assert [each["hours_ahead"] for each in report["auroc_by_hours_ahead"]] == list(range(37))
    assert {each["group"] for each in report["subgroups"]} == {"Age", "Sex", "Support", "Worst severity"}
    golden = json.loads((GOLDEN / "manifest.json").read_text())["version"]
    assert report["comparators"].keys() == {golden, "LIPS", "NEWS2", "MEWS", "SIRS", "ROX"}
    assert report["comparators"]["LIPS"]["missing"]["aspiration"] == 1
    assert 0 < abs(report["late_labs"]["hourly_auprc"] - report["hourly_auprc"]) < 0.1
    assert sum(report["lead_times"]["in_3h_bins"]) + report["lead_times"]["unwarned"] == report["onsets_judged"]


def test_the_page_stands_alone_and_names_no_patient(evaluated):
    report, path = evaluated
    assert not re.search(r"m3-\d", path.read_text() + json.dumps(report))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium") or pytest.skip("needs chromium"))
        page, requests = browser.new_page(viewport={"width": 420, "height": 800}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert requests == [path.as_uri()]
        assert page.locator("figure svg").count() == 7
        assert "<b>unit & co" in page.inner_text("main") and f"{report['auroc_6h']:.3f}" in page.inner_text(".tiles")
        assert page.evaluate("document.documentElement.scrollWidth") <= 420


@pytest.mark.usefixtures("few_trees")
def test_cross_validation_judges_each_hour_once_by_a_model_that_has_not_seen_the_person(
    demo_sets, tmp_path, monkeypatch
):
    from ardswatch.models.evaluation import cross_validation

    fitted, judged = [], []

    def train(recipe, examples, *more, real=cross_validation.train):
        fitted.append(set(examples.hours["person"]))
        return real(recipe, examples, *more)

    def observe(*arguments, real=cross_validation.observe):
        judged.append(real(*arguments))
        return judged[-1]

    monkeypatch.setattr(cross_validation, "train", train)
    monkeypatch.setattr(cross_validation, "observe", observe)
    options = "--folds", 2, "--bootstrap", 0, "--json", tmp_path / "report.json"
    report = json.loads(run_command("evaluate", *demo_sets, *options).stdout)
    assert (report["hours"], report["onsets_judged"]) == (5992 + 6019, 26)
    assert [people & set(each.hours["person"]) for people, each in zip(fitted, judged, strict=True)] == [set(), set()]


def test_stays_with_no_onset_are_refused(tmp_path):
    (tmp_path / "events.csv").write_text("patient,time,variable,value\np,2026-01-01T00:00Z,spo2,97\n")
    with pytest.raises(InputError, match="nothing to judge"):
        run_command("evaluate", tmp_path / "events.csv", "--json", tmp_path / "report.json")
