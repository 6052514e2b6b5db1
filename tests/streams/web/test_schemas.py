import json
from pathlib import Path

import msgspec
import pytest
from click.testing import CliRunner
from jsonschema import Draft202012Validator

from ardswatch.cli.main import build
from ardswatch.streams.demo_stays import DEMO_STAYS
from ardswatch.streams.formats.decoder import Decoder, Profiles
from ardswatch.streams.tables import read_stays
from support.pipeline import scored
from support.records import ago, make_alert

PUBLISHED = Path(__file__).parents[3] / "docs" / "schemas"


def validator(name):
    schema = json.loads((PUBLISHED / f"{name}.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_the_published_schemas_are_those_of_the_code(tmp_path):
    CliRunner().invoke(build(), ["schemas", f"--folder={tmp_path}"], catch_exceptions=False)
    made, kept = ({file.name: file.read_text() for file in folder.iterdir()} for folder in (tmp_path, PUBLISHED))
    assert made == kept, "run `ardswatch schemas --folder docs/schemas`"


def test_the_records_of_real_stays_fit_them():
    risks, alerts = scored(read_stays(DEMO_STAYS)[:12])
    assert len({alert["kind"] for alert in alerts}) > 1
    for name, records in (("risk", risks[::10]), ("alert", alerts)):
        check = validator(name)
        for record in records:
            check.validate(record)


@pytest.mark.parametrize("change", [{"phase": "begin"}, {"schema": 2}, {"replay": None}])
def test_a_wrong_record_does_not(change):
    alert = json.loads(msgspec.json.encode(make_alert("7")))
    assert validator("alert").is_valid(alert) and not validator("alert").is_valid(alert | change)


def test_a_row_that_fits_is_decoded():
    row = {"patient": "7", "time": ago().isoformat(), "variable": "fio2", "value": 60, "unit": "%", "status": "final"}
    validator("row").validate(row)
    assert not validator("row").is_valid(row | {"variable": "mood"})
    (event,) = Decoder(Profiles({})).decode(json.dumps(row).encode(), int(ago().timestamp() * 1000)).events
    assert event.readings[0][2] == 0.6
