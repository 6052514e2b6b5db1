import json
import re
import tomllib

from click.testing import CliRunner

from ardswatch.cli.main import build
from ardswatch.processors.events import Event
from ardswatch.processors.variables import VARIABLES
from ardswatch.streams.formats.hl7.writer import encode
from support.messages import adt, assert_meets, expected_cases, message, obx, oru

PROGRAM = build()


def decode(*arguments, input=None):
    return CliRunner().invoke(PROGRAM, ["decode", *map(str, arguments)], input=input, catch_exceptions=False)


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_every_case_gives_its_expected_values(shared):
    for path, case in expected_cases(shared).items():
        result = decode(path)
        assert (result.exit_code, "refused: no_" in result.stderr) == (case["refused"], case["refused"]), path
        assert_meets(case, lines(result))


def test_every_variable_that_replay_sends_is_an_observation():
    event = Event("7", "", 0, [(0, variable.id, float(variable.high), 1, 0) for variable in VARIABLES])
    found = {
        line["variable"]: line["value"]
        for line in lines(decode("-", input=encode(event)))
        if line["type"] == "observation"
    }
    assert found == {variable.name: variable.high for variable in VARIABLES}


def test_what_is_inferred_has_a_type_of_its_own():
    feed = [
        adt("A01"),
        message("PID|1||P1||||19610203", obx("107117-4", "Extubated", type="ST")),
        adt("A13", bed=""),
        adt("A40", "P2", "", "", "MRG|P1"),
        oru("OBR|1|||CXR", obx("R", "Clear lungs.", type="TX")),
    ]
    types = [line["type"] for line in lines(decode("-", input=b"".join(feed)))]
    assert types == ["admission", "location", "support", "demographic", "cancelled_discharge", "merge", "imaging"]


def test_a_refusal_fails_the_run_and_costs_no_other_message():
    result = decode("-", input=message("PID|1||||MARKER") + oru(obx("8867-4", "88")))
    assert (result.exit_code, len(lines(result))) == (1, 1)
    assert "message 1 refused: no_patient" in result.stderr and "MARKER" not in result.stderr
    assert decode("-", input=b"").exit_code == 1


def test_the_summary_is_a_profile_that_recovers_what_was_dropped(tmp_path):
    results = obx("5^Heart Rate^99EPIC", "88", time=""), obx('6^a\\X0A\\b"^99EPIC', "1"), obx("59408-5", "93", "%")
    (feed := tmp_path / "feed.hl7").write_bytes(message("PID|1||MARKER", *results, sent="202603100817"))
    summary = decode(feed, "--summary").stdout
    assert re.search(r"1 +spo2 +59408-5 \[%\]", summary) and re.search(r"unmapped_code.*\n# +1 +5 +Heart Rate", summary)
    assert "MARKER" not in summary and tomllib.loads(summary)

    (config := tmp_path / "feeds.toml").write_text(re.sub(r'(?m)^# (?="|time_zone)', "", summary))
    result = decode(feed, "--config", config, "--timezone", "UTC")
    assert {line["variable"]: line["value"] for line in lines(result)} == {"heart_rate": 88, "spo2": 93}
