import gzip
import math
import os
from datetime import datetime

import polars as pl
import pytest

from ardswatch.processors.errors import InputError
from ardswatch.processors.events import CORRECTED, FINAL, RETRACTED
from ardswatch.processors.times import HOUR_MS, to_ms
from ardswatch.processors.variables import ID
from ardswatch.streams.tables import read_stays, sheets
from ardswatch.streams.tables.conventions import Conventions

HEADER = "patient,time,variable,value,unit\n"
CLEAN = f"""{HEADER}007,2024-03-01T08:30:00Z,pao2,8.5,kPa
007,2024-03-01T08:30:00Z,ph,7.345,
7,2024-03-14T14:00:00Z,urine_output,1250,mL
"""
MORNING_MS = to_ms(datetime.fromisoformat("2024-03-01T08:30Z"))
LATER_MS = to_ms(datetime.fromisoformat("2024-03-14T14:00Z"))
EXPECTED = [
    ("007", MORNING_MS, ID["pao2"], 63.755245),
    ("007", MORNING_MS, ID["ph"], 7.345),
    ("7", LATER_MS, ID["urine_output"], 1250),
]


@pytest.fixture
def read(tmp_path):
    def read(content, name="events.csv", **conventions):
        path = tmp_path / name
        if isinstance(content, pl.DataFrame):
            content.write_parquet(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return [event for stay in read_stays(path, conventions=Conventions(**conventions)) for event in stay]

    return read


def values(events):
    return [(event.patient, *reading[:3]) for event in events for reading in event.readings]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1.250"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("1250", '"1,250"'),
        CLEAN.replace("8.5", '"8,5"').replace("7.345", '"7,345"'),
        CLEAN.replace("urine_output", "Urine Output").upper(),
        CLEAN.replace("unit\n", "Units\n"),
        'ICU export, "March"\nby patient\n\n' + CLEAN.replace("kPa\n", "kPa\n\n,,,,\n") + "\n\n",
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n7,", f"\n{HEADER}7,"),
        CLEAN.replace("unit\n", "unit,note\n").replace("kPa", 'kPa,"two\nlines"'),
        CLEAN.replace("unit\n", "unit,note\n").replace("kPa", "kPa,5'10\"").replace("mL", "mL,6'1\""),
        CLEAN.replace("007,2024-03-01T08:30:00Z,ph", "007\u00a0,2024-03-01T09:30:00+01:00,ph"),
    ],
)
@pytest.mark.parametrize("batch_characters", [1, 10**6])
def test_files_as_people_save_them(read, text, batch_characters, monkeypatch):
    monkeypatch.setattr(sheets, "_BATCH_CHARACTERS", batch_characters)
    assert values(read(text)) == EXPECTED


@pytest.mark.parametrize(
    "spelling",
    [
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M:%S %p",
        "%d.%m.%Y, %H.%M",
        "%Y/%m/%d %H:%M:%S.000",
        "%d-%b-%Y %H:%M",
        "%d%b%Y:%H:%M:%S",
        "%A, %B %d, %Y at %I:%M%p",
        "%Y%m%d%H%M%S",
        "%Y%m%dT%H%M",
    ],
)
def test_date_spellings_with_the_order_settled_by_a_later_row(read, spelling, monkeypatch):
    monkeypatch.setattr(sheets, "_BATCH_CHARACTERS", 1)
    text = CLEAN
    for utc, local in (("2024-03-01T08:30:00Z", "2024-03-01T09:30"), ("2024-03-14T14:00:00Z", "2024-03-14T15:00")):
        text = text.replace(utc, f'"{datetime.fromisoformat(local).strftime(spelling)}"')
    assert values(read(text, timezone="Europe/Berlin")) == EXPECTED


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,2024-03-01 08:30,ph,7.3", "row 2: time names no time zone: give --timezone"),
        ("a,01/03/2024 08:30Z,ph,7.3", "row 2: time could have the day or the month first: give --date-order"),
        ("a,13/03/2024 08:30Z,ph,7\na,03/13/2024 08:30Z,ph,7", "row 3: time has the day first in some rows"),
        ("\n\na,2024-02-30T08:30:00Z,ph,7.3", "row 4: time is not a real date"),
        ("a,45352.35,ph,7.3", "row 2: time is not a date and time"),
        ("a,0001-01-01T00:00:00Z,ph,7.3", "row 2: time is not in the years"),
        ("a,,ph,7.3", "row 2: time is empty"),
        (" ,{t},ph,7.3", "row 2: patient is empty"),
        ("1.23E+11,{t},ph,7.3", "row 2: patient has been rounded by a spreadsheet"),
        ("a,{t},ph,7.3\na,{t},pa02,80", "row 3: variable 'pa02' is unknown; did you mean 'pao2'"),
        ("a,{t},ph,7.3\na,{t},pao2,80,furlongs", "row 3: unknown unit 'furlongs' for pao2"),
        ("a,{t},ph,low", "row 2: value is not a number"),
        ('a,{t},bnp,"1,250"', "row 2: value could have a decimal mark or a thousands mark"),
        ("a,{t},ph,7,3,", "row 2: unknown unit '3'"),
        ("a,{t},pao2,8,5,kPa", "row 2: there are more cells than the header has"),
        ('a,{t},ph,7.3\n"a,{t},ph,7.3\na,{t},ph,7.3', "row 3: a quotation mark is misplaced or never closed"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(read, rows, message):
    with pytest.raises(InputError, match=f"events.csv, {message}"):
        read(HEADER + rows.format(t="2024-03-01T08:30:00Z"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Export\npatient,time,value\n", "row 2: missing column variable"),
        ("patient,time,variable,value,Value\n", "the column value is there twice"),
        (HEADER, "no stays found"),
        ("\n", "is empty"),
        (CLEAN.encode("utf-16"), "save it as CSV UTF-8"),
        (b"PAR1 and no more", "damaged or cut short"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=f"events.csv.*{message}"):
        read(content)


def test_a_pipe_is_refused_before_any_of_it_is_lost(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="save it to a file"):
        read_stays(tmp_path / "pipe")


def test_options_settle_what_the_file_does_not(read):
    text = "patient;time;variable;value\na;01/03/2024 08:30;bnp;1.250"
    assert values(read(text, timezone="utc", date_order="dmy", decimal="comma")) == [("a", MORNING_MS, ID["bnp"], 1250)]
    with pytest.raises(InputError, match="--decimal"):
        read(text, timezone="utc", date_order="dmy")
    with pytest.raises(InputError, match="unknown time zone 'Berlin'"):
        read(CLEAN, timezone="Berlin")


def test_the_hour_that_the_clocks_repeat_is_not_guessed(read):
    text = f"{HEADER}a,2024-10-27 02:30,ph,7.3"
    with pytest.raises(InputError, match=r"row 2.*--clock-change"):
        read(text, timezone="Europe/Berlin")
    before, after = (read(text, timezone="Europe/Berlin", clock_change=side)[0] for side in ("before", "after"))
    assert before.known_ms == to_ms(datetime.fromisoformat("2024-10-27T00:30Z")) == after.known_ms - HOUR_MS


def test_received_orders_the_events_and_status_retracts(read):
    events = read("""patient,authority,time,variable,value,received,status
        a,X,2024-03-01T08:30Z,pao2,,2024-03-01T11:30Z,Retracted
        a,X,2024-03-01T08:30Z,pao2,81,2024-03-01T10:30Z,corrected
        a,X,2024-03-01T09:30Z,fio2,40%,2024-03-01T07:00Z,
        a,,2024-03-01T08:30Z,admitted,,,""")
    assert [(event.authority, (event.known_ms - MORNING_MS) / HOUR_MS) for event in events] == [
        *[("X", 1), ("X", 2), ("X", 3)],
        ("", 0),
    ]
    setting, corrected, retracted, admitted = (event.readings[0] for event in events)
    assert (setting[2:4], corrected[2:4], admitted[2]) == ((0.4, FINAL), (81, CORRECTED), 1)
    assert (retracted[0], math.isnan(retracted[2]), retracted[3]) == (MORNING_MS, True, RETRACTED)


def test_what_is_left_out_is_counted_without_naming_patients(read, capsys):
    rows = "".join(f"secret,2024-03-01T08:30Z,{cells}\n" for cells in ("spo2,0", "spo2,140", "fio2,5", "ph,NA"))
    assert values(read(CLEAN.replace("unit\n", "unit,recieved\n") + rows)) == EXPECTED
    assert capsys.readouterr().err.splitlines() == [
        "Left out empty values: ph 1",
        "Left out implausible values: spo2 2, fio2 1",
        "Left out unknown columns: recieved 1",
    ]


def test_parquet_types_that_other_tools_write(read):
    frame = pl.DataFrame(
        {
            "Patient": [12.0],
            "time": pl.Series([MORNING_MS + HOUR_MS]).cast(pl.Datetime("ms")).dt.cast_time_unit("ns"),
            "variable": pl.Series(["fio2"], dtype=pl.Categorical),
            "value": pl.Series([0.21], dtype=pl.Float32),
            "unit": [None],
            "received": [None],
        }
    )
    assert values(read(frame, "e.parquet", timezone="Europe/Berlin")) == [("12", MORNING_MS, ID["fio2"], 0.21)]
    with pytest.raises(InputError, match="row 1: time names no time zone"):
        read(frame, "e.parquet")


def test_a_folder_of_tables_is_read_as_one(tmp_path, capsys):
    first, second = CLEAN.split("\n7,")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(first.encode()))
    (tmp_path / "b [copy].CSV").write_text(f"{HEADER}7,{second}")
    (tmp_path / "README.md").write_text("Notes")
    assert values(event for stay in read_stays(tmp_path) for event in stay) == EXPECTED
    assert "files of other kinds: .md 1" in capsys.readouterr().err


def test_messages_join_the_same_patients_rows_and_use_the_feed_profiles(tmp_path, capsys):
    (tmp_path / "events.csv").write_text(CLEAN)
    (tmp_path / "gas").write_text(
        "MSH|^~\\&|LAB||||202403011030||ORU^R01|1|P|2.6\rPID|||007\rOBX||NM|O2^^L||70|mmHg\rOBX||NM|8867-4^^LN||999"
    )
    conventions = Conventions("Europe/Berlin", feeds={"lab": {"codes": {"O2": "pao2"}}})
    first, _ = read_stays(tmp_path, conventions=conventions)
    assert values(first) == [*EXPECTED[:2], ("007", MORNING_MS + HOUR_MS, ID["pao2"], 70)]
    assert "Left out from messages: implausible 1" in capsys.readouterr().err
