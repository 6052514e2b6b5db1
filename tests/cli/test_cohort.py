import csv
import json
import shutil
from types import SimpleNamespace

import polars as pl
import pytest
from click.testing import CliRunner
from playwright.sync_api import sync_playwright

from ardswatch.cli.main import build
from ardswatch.streams.imaging.staging import DEMO_FILM, staged_dicom
from ardswatch.streams.kafka.topics import ALERTS
from ardswatch.streams.tables import read_stays
from support.kafka import read_topic
from support.pipeline import in_time_order, send_events

HOSTILE = "=cmd|<img src=x onerror=alert(1)>"
EVENTS = "patient,time,variable,value\n" + "".join(
    f"{patient},2024-03-01T{hour:02}:00Z,{variable},{value}\n"
    for patient, pao2 in ((HOSTILE, 45), ("007", 120), ("well", 200))
    for hour, variable, value in ((8, "admitted", 1), (9, "fio2", 0.5), (9, "peep", 8), (10, "pao2", pao2))
)


def run(*arguments):
    return CliRunner().invoke(build(), list(map(str, arguments)))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "events.csv").write_text(EVENTS)
    (tmp_path / "clear.txt").write_text("FINDINGS: The lungs are clear.")
    (tmp_path / "reports.csv").write_text(
        f"""Patient;Time;Text;File
        {HOSTILE};2024-03-01T07:00Z;"INDICATION: Cough.\nFINDINGS: @ <b>Bilateral opacities;=1+1";
        well;2024-03-01T11:00Z;;clear.txt
        007;2023-03-01T11:00Z;Bilateral opacities.;
        stranger;2024-03-01T11:00Z;Bilateral opacities.;"""
    )
    return tmp_path


def test_reports_join_their_stays_and_cells_stay_text(folder):
    result = run("cohort", "events.csv", "--reports", "reports.csv", "--out", "c.csv")
    assert "Left out reports: no stay of that patient at that time 2" in result.stderr
    with (folder / "c.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["patient"], row["result"], row["onset"], row["worst_severity"]) for row in rows] == [
        (f"'{HOSTILE}", "ards", "2024-03-01T10:00:00Z", "severe"),
        ("007", "possible_ards", "2024-03-01T10:00:00Z", "mild"),
        ("well", "no_hypoxaemia", "", ""),
    ]
    assert rows[0]["imaging_evidence"] == "'@ <b>Bilateral opacities;'=1+1"
    assert run("cohort", "events.csv", "--out", "p.parquet", "--no-html", "--confirm").exit_code == 0
    assert pl.read_parquet("p.parquet").select("patient", "result").row(0) == (HOSTILE, "unconfirmed")
    assert not (folder / "p.html").exists()


def test_the_summary_in_a_browser(folder):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    run("cohort", "events.csv", "--reports", "reports.csv", "--out", "c.csv")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.goto((folder / "c.html").as_uri())
        assert page.locator(".flow td.number").all_text_contents() == ["3", "3", "3", "2", "2", "2", "1"]
        assert page.locator("h3").all_text_contents() == [HOSTILE, "007"]
        assert page.locator("img, article b, script").count() == 0
        assert page.locator("article path.pf.severe, article path.study.met").count() == 2
        page.get_by_label("Mild").check()
        assert page.locator("article:visible h3").all_text_contents() == ["007"]


@pytest.mark.parametrize("films", ["films", "films.csv"])
def test_films_are_matched_by_their_headers_or_by_a_table(folder, films, monkeypatch):
    scorer = SimpleNamespace(score=lambda path: SimpleNamespace(bilateral=0.9))
    monkeypatch.setattr("ardswatch.models.film.scorer.FilmScorer", lambda: scorer)
    (folder / "films").mkdir()
    for patient in ("007", "stranger"):
        film = staged_dicom(DEMO_FILM, patient=patient, authority="", time_ms=1_709_290_800_000, accession="A")
        (folder / "films" / patient).write_bytes(film)
    (folder / "films" / "notes.txt").write_text("Not a film")
    (folder / "films.csv").write_text(
        "patient,time,file\n007,2024-03-01T11:00Z,films/007\nx,2024-03-01T11:00Z,films/007"
    )
    result = run("cohort", "events.csv", "--films", films, "--out", "c.csv")
    assert "Left out films: no stay of that patient at that time 1" in result.stderr
    found = pl.read_csv("c.csv").filter(result="ards")
    assert found.select("patient", "imaging_time", "imaging_evidence").rows() == [
        ("007", "2024-03-01T11:00:00Z", "films/007")
    ]


async def test_onsets_are_those_of_the_live_service(shared, folder, serve, cluster):
    stays = shared / "data/icu/mimic4_demo_clif"
    run("cohort", stays, "--out", "c.csv", "--no-html")
    async with serve("decoder", "agents") as process:
        await send_events(process.context.producer, in_time_order(read_stays(stays)))
        await process.drained()
    alerts = [json.loads(record.value) for record in await read_topic(cluster, ALERTS)]
    episodes = {alert["episode"]: alert for alert in alerts if alert["kind"] == "oxygenation"}
    standing = sorted(((a["onset"], a["patient"]) for a in episodes.values() if a["phase"] != "withdraw"), reverse=True)
    ours = dict(pl.read_csv("c.csv").select("patient", "onset").drop_nulls().rows())
    assert len(ours) > 40
    assert ours == {patient: onset for onset, patient in standing}


def test_an_input_is_never_overwritten(folder):
    result = run("cohort", "events.csv", "--out", "events.csv")
    assert (result.exit_code, (folder / "events.csv").read_text()) == (2, EVENTS)


def test_a_missing_report_is_named(folder):
    (folder / "clear.txt").unlink()
    result = run("cohort", "events.csv", "--reports", "reports.csv", "--out", "c.csv")
    assert str(result.exception) == "reports.csv, row 3: file does not exist"


@pytest.mark.parametrize("recipe", ["levy", "pai"])
def test_a_detector_trained_on_a_proxy_label_runs_in_cohort(shared, folder, recipe):
    """The proxy is the oxygenation criterion, which the features can see. It shows that the parts fit, and no more."""
    stays = shared / "data/icu/mimic4_demo_clif"
    run("cohort", stays, "--out", "c.parquet", "--no-html")
    cohort = pl.read_parquet("c.parquet")
    cohort.select("patient", "onset", ards=pl.col("onset").is_not_null()).write_csv("labels.csv")
    trained = json.loads(
        run("train", "detector", stays, "--labels", "labels.csv", "--recipe", recipe, "--out", "d").stdout
    )
    assert trained["cross_validation"][trained["model"]]["auroc"]["value"] > 0.8
    run("cohort", stays, "--detector", "d", "--out", "c.parquet")
    found = pl.read_parquet("c.parquet")
    assert found["onset"].equals(cohort["onset"])
    assert found.drop_nulls("detector_onset")["onset"].is_not_null().mean() > 0.6
    assert "found by the site's detector" in (folder / "c.html").read_text()
    judged = json.loads(run("evaluate", stays, "--labels", "labels.csv", "--detector", "d").stdout)
    assert judged["trained_on_these_labels"] and judged["auroc"]["value"] > 0.8
