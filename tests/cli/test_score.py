import importlib.util
import json
import random
import subprocess

import pandas as pd
import pytest

from ardswatch.models.engine import Engine
from ardswatch.processors.assessing import Method
from ardswatch.processors.events import Event
from ardswatch.processors.rules import Rules
from ardswatch.processors.times import HOUR_MS, to_ms
from ardswatch.processors.ward import assess_stays
from ardswatch.streams.tables import read_stays
from support.programs import ARDSWATCH

ADMISSION = pd.Timestamp("2020-01-01", tz="UTC")


def score(*arguments):

    return subprocess.run([*ARDSWATCH, "score", *map(str, arguments)], capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def stays(shared):
    return list(read_stays(shared / "data/icu/mimic4_demo.parquet")[:40])


@pytest.fixture(scope="module")
def engine():
    return Engine()


@pytest.mark.parametrize("name", ["challenge2012_a", "eicu_demo", "mimic4_demo"])
def test_onsets_equal_the_referees_on_every_stay(shared, tmp_path, name):
    spec = importlib.util.spec_from_file_location("referee", shared / "tools/referee.py")
    referee = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(referee)
    events = shared / f"data/icu/{name}.parquet"
    assert score(events, "--risks", tmp_path / "r.parquet", "--alerts", tmp_path / "a.jsonl").returncode == 0

    expected = referee.onsets(referee.load(events)[0], "pf").to_dict()
    alerts = pd.read_json(tmp_path / "a.jsonl", lines=True, dtype=False)
    for records in (
        alerts[alerts.kind == "oxygenation"],
        pd.read_parquet(tmp_path / "r.parquet").dropna(subset="onset"),
    ):
        onsets = (pd.to_datetime(records.onset, format="ISO8601") - ADMISSION) / pd.Timedelta(hours=1)
        assert onsets.groupby(records.patient).min().to_dict() == pytest.approx(expected)
    assert alerts.id.is_unique


def test_cutting_the_input_changes_no_earlier_output(stays, engine):
    _, risks, alerts = engine.score(stays)
    for hour in (0, 7.5, 30, 110):
        cut_ms = to_ms(ADMISSION) + hour * HOUR_MS
        _, cut_risks, cut_alerts = engine.score([[each for each in stay if each.known_ms <= cut_ms] for stay in stays])
        assert cut_risks == [risk for risk in risks if to_ms(risk.time) <= cut_ms]
        assert cut_alerts == [alert for alert in alerts if to_ms(alert.time) <= cut_ms]
    assert cut_alerts


def test_sending_every_event_again_changes_nothing(stays, engine):
    chance = random.Random(1)

    def with_resends(stay):
        for count, event in enumerate(stay, 1):
            yield from (event, event, stay[chance.randrange(count)])
        yield from stay

    assert engine.score([list(with_resends(stay)) for stay in stays])[1:] == engine.score(stays)[1:]


@pytest.mark.parametrize("lagging", [range(13), range(13, 20), range(20, 41)], ids=["vitals", "settings", "labs"])
def test_a_feed_that_runs_hours_behind_ends_in_the_same_episodes(stays, lagging):
    def delayed(stay):
        singles = [Event(e.patient, "", e.known_ms, [reading], replay=True) for e in stay for reading in e.readings]
        return sorted(singles, key=lambda event: event.known_ms + 9 * HOUR_MS * (event.readings[0][1] in lagging))

    def final(run):
        return {assessment.patient: assessment.episodes for assessment in assess_stays(run, Method(Rules()))}

    assert final(map(delayed, stays)) == final(stays)


def test_alerts_go_to_stdout_and_settings_come_from_a_file(tmp_path):
    rows = "".join(f"p,2026-01-01T00:00Z,{row}\n" for row in ("pao2,140", "fio2,0.4", "peep,5"))
    (tmp_path / "events.csv").write_text("patient,time,variable,value\n" + rows)
    (tmp_path / "site.toml").write_text("altitude_m = 1609")
    result = score(tmp_path / "events.csv", "--config", tmp_path / "site.toml")
    assert [json.loads(line)["severity"] for line in result.stdout.splitlines()] == ["mild"]


def test_an_input_is_never_overwritten(tmp_path):
    (events := tmp_path / "events.csv").write_text("patient,time,variable,value\n")
    result = score(events, "--alerts", events)
    assert (result.returncode, events.read_text()) == (2, "patient,time,variable,value\n")
