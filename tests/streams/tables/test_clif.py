from collections import Counter

import polars as pl
import pytest

from ardswatch.processors.errors import InputError
from ardswatch.processors.times import HOUR_MS
from ardswatch.processors.variables import ID, VARIABLES
from ardswatch.streams.tables import read_stays

# hour   0    2       5       9      12      15
#             |- ICU -|- ICU -| ward |- ICU -->
TABLES = {
    "patient": "patient_id,sex_category\nP,Female",
    "hospitalization": "patient_id,hospitalization_id,admission_dttm,discharge_dttm,age_at_admission\nP,H,@00,,61",
    "adt": """hospitalization_id,in_dttm,out_dttm,location_category
        H,@05,@09,ICU\nH,@02,@05,icu\nH,@09,@12,ward\nH,@12,,icu""",
    "vitals": """hospitalization_id,recorded_dttm,vital_category,vital_value
        H,@00,height_cm,160\nH,@10,spo2,90\nH,@15,spo2,91""",
    "labs": """hospitalization_id,lab_collect_dttm,lab_result_dttm,lab_category,lab_value_numeric,reference_unit
        H,@04,@06,po2_arterial,8,kPa\nH,@04,@06,po2_venous,40,mmHg\nH,@08,@11,lactate,2,mmol/L""",
    "respiratory_support": """hospitalization_id,recorded_dttm,device_category,fio2_set,peep_set
        H,@03,NIPPV,0.5,8\nH,@07,,0.6,\nH,@13,Room Air,,""",
    "ecmo_mcs": "hospitalization_id,recorded_dttm,mcs_group\nH,@14,ECMO\nH,@15,IABP",
}


def write(folder, **changes):
    for name, text in (TABLES | changes).items():
        if text:
            for hour in range(24):
                text = text.replace(f"@{hour:02}", f"1970-01-01T{hour:02}:00Z")
            (folder / f"clif_{name}.csv").write_text(text)
    return folder


def hours(stay):
    """By the hour at which they were known."""
    return {e.known_ms // HOUR_MS: {VARIABLES[r[1]].name: round(r[2], 2) for r in e.readings} for e in stay}


def test_each_run_of_icu_rows_is_a_stay(tmp_path, capsys):
    first, second = read_stays(write(tmp_path))
    arrival = {"admitted": 1, "age": 61, "male": 0, "height": 160}
    assert (first[0].patient, second[0].patient) == ("P.H-1", "P.H-2")
    assert hours(first) == {
        2: arrival,
        3: {"ventilated": 0, "niv": 1, "high_flow": 0, "fio2": 0.5, "peep": 8},
        6: {"pao2": 60},
        7: {"fio2": 0.6},
        9: {"discharged": 1, "lactate": 2},
    }
    assert first[2].readings[0][0] == 4 * HOUR_MS
    room_air = {"ventilated": 0, "niv": 0, "high_flow": 0, "fio2": 0.21}
    assert hours(second) == {12: arrival, 13: room_air, 14: {"ecmo": 1}, 15: {"spo2": 91}}
    assert "values from outside the stays: clif_vitals.csv 1" in capsys.readouterr().err


def test_without_adt_the_hospitalization_is_the_stay(tmp_path):
    (stay,) = read_stays(write(tmp_path, adt=None))
    assert hours(stay)[10] == {"spo2": 90}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hospitalization": None}, "needs clif_hospitalization"),
        ({"hospitalization": TABLES["hospitalization"] + "\nQ,H,@00,,50"}, "row 3: hospitalization_id is there twice"),
        ({"labs": TABLES["labs"].replace("mmol/L", "psi")}, "clif_labs.csv, row 4: unknown unit 'psi'"),
        (
            {"vitals": TABLES["vitals"].replace("vital_value", "x")},
            "clif_vitals.csv, row 1: missing column vital_value",
        ),
        ({"adt": TABLES["adt"].replace("icu", "ward").replace("ICU", "ed")}, "no stays found"),
    ],
)
def test_faults_are_named(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        read_stays(write(tmp_path, **changes))


def test_the_demo_has_the_gases_of_its_independently_made_table(shared):
    def gases(path):
        stays = read_stays(path)
        rows = pl.DataFrame(stays.rows()._asdict())
        rows = rows.with_columns(hour=(pl.col("time_ms") - pl.col("time_ms").min().over("patient")) / HOUR_MS)
        found = rows.filter(variable=ID["pao2"]).select("patient", "value", "hour").rows()
        people = [patient.removeprefix("m4-").split(".")[0] for patient, _ in stays.identities]
        return sorted((people[number], value, hour) for number, value, hour in found)

    ours, theirs = gases(shared / "data/icu/mimic4_demo_clif"), gases(shared / "data/icu/mimic4_demo.parquet")
    assert Counter(gas[:2] for gas in ours) == Counter(gas[:2] for gas in theirs)
    assert [gas[2] for gas in ours] == pytest.approx([gas[2] for gas in theirs], abs=1 / 60)
