import csv

import pytest

from ardswatch.processors.events import CORRECTED, FINAL, PRELIMINARY, RETRACTED
from ardswatch.streams.formats.codes import MEANINGS
from support.messages import PID, TAKEN, TAKEN_MS, causes, decode, message, obx, oru, rows, segment, values

PO2 = obx("11556-8", "70", "mmHg")
PAO2 = obx("2703-7", "70", "mmHg")


def order(name="BG^Blood gas", specimen="", **more):
    return segment("OBR", f4=name, f7=TAKEN, f15=specimen, **more)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (obx("8867-4", " 088.0 ", "bpm"), {"heart_rate": 88}),
        (obx("8867-4", "88/min", type="ST"), {"heart_rate": 88}),
        (obx("2703-7", "<30", "mm[Hg]", type="ST"), {"pao2": 30}),
        (obx("2703-7", "8,4 kPa", type="ST"), {"pao2": 63.005183}),
        (obx("2703-7", "8.4", "265987^MDC_DIM_KILO_PASCAL^MDC"), {"pao2": 63.005183}),
        (obx("2703-7", "8.4", "17^kPa^L"), {"pao2": 63.005183}),
        (obx("2703-7", "180"), {"pao2": 180}),
        (obx("2744-1", "7,350"), {"ph": 7.35}),
        (obx("9187-6", "0,450", "L"), {"urine_output": 450}),
        (obx("29463-7", "72,500", "g"), {"weight": 72.5}),
        (obx("29463-7", "2560", "[oz_av]"), {"weight": 72.574779}),
        (obx("6690-2", "8200", "cells/cumm"), {"wbc": 8.2}),
        (obx("777-3", "210000", "{cells}/uL"), {"platelets": 210}),
        (obx("6690-2", "8.2", "10^9/L"), {"wbc": 8.2}),
        (obx("6690-2", "8.2", "10\\S\\3/uL"), {"wbc": 8.2}),
        (obx("6690-2", "8.2", "giga.l-1"), {"wbc": 8.2}),
        (obx("8310-5", "38", "℃"), {"temperature": 38}),
        (obx("14682-9", "88.42", "µmol/L"), {"creatinine": 1}),
        (obx("8310-5", "102.2"), {"temperature": 39}),
        (obx("14682-9", "88.42"), {"creatinine": 1}),
        (obx("22664-7", "10", "mmol/L"), {"bun": 28.01}),
        (obx("20077-4", "10", "mbar"), {"peep": 10.19716}),
        (obx("20077-4", "0", "cm[H2O]"), {"peep": 0}),
        (obx("3150-0", "RA", type="ST"), {"fio2": 0.21}),
        (obx("85354-9", "140/90", type="ST"), {"sbp": 140, "dbp": 90}),
        (obx("85354-9", "^140^/^90", "mmHg", type="SN"), {"sbp": 140, "dbp": 90}),
        (obx("150020", "140 / 90 (107)", type="ST"), {"sbp": 140, "dbp": 90, "map": 107}),
        (obx("7^HR^99EPIC^8867-4^^LN", "88"), {"heart_rate": 88}),
        (obx("tt-6^MDC_PULS_OXIM_SAT_O2^MDC", "93", "MDC_DIM_PERCENT", type=""), {"spo2": 93}),
        (obx("2708-6^^LN^59408-5^^LN", "93", "%"), {"spo2": 93}),
        (obx("ecmo^^99ARDSWATCH", "yes", type="ST"), {"ecmo": 1}),
    ],
)
def test_a_value_is_read_as_it_was_meant(row, expected):
    assert values(decode(oru(row))) == expected


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        *((obx("8867-4", text), "not_a_number") for text in ("27~25", "8_8", "nan", "60-80", "....", "8 8", "88^90")),
        *((obx("8867-4", text, type="SN"), "not_a_number") for text in ("^60^-^80", "6^0", "<>^60", "^1^:^20")),
        (obx("8867-4", "88", type="NA"), "not_a_number"),
        (obx("8867-4", "88", type="CWE"), "not_a_number"),
        (obx("9187-6", "1,200", "mL"), "not_a_number"),
        (obx("3150-0", "40 L", type="ST"), "not_a_number"),
        (obx("3150-0", "40", "L/min^litre per minute^UCUM"), "unknown_unit"),
        (obx("2703-7", "30 kPa", "mmHg", type="ST"), "unknown_unit"),
        (obx("76222-9", "60", "mL/kg"), "unknown_unit"),
        (obx("2703-7", "45"), "missing_unit"),
        (obx("29463-7", "180"), "missing_unit"),
        (obx("85354-9", "90/140", type="ST"), "implausible"),
        (obx("150456^Pain score^99EPIC", "93"), "unmapped_code"),
        (obx("2705-2^^LN^2703-7^^LN", "40", "mmHg"), "not_used"),
        (obx("8867-4^^LN^9279-1^^LN", "40"), "conflicting_codes"),
        (obx("8867-4", "88", flags="H~INV^Invalid"), "flagged"),
        *((obx("8867-4", "88", status=letter), "no_value") for letter in "INOX?"),
    ],
)
def test_a_doubtful_value_is_dropped_with_its_cause_and_costs_no_neighbour(row, cause):
    decoded = decode(oru(row, obx("59408-5", "93", "%")))
    assert (values(decoded), causes(decoded)) == ({"spo2": 93}, [cause])


@pytest.mark.parametrize(
    ("segments", "cause"),
    [
        ([order(specimen="BLDA&Blood arterial&HL70070"), PO2], None),
        ([order("24336-0^^LN"), PO2], None),
        ([order("ABG"), PO2], None),
        ([order(), PO2, segment("SPM", f4="122552005^^SCT")], None),
        ([order(), PO2, obx("31208-2", "Arterial", type="ST")], None),
        ([order("VBG^Venous gas", "BLDA"), PO2], None),
        ([order(), PO2], "unknown_specimen"),
        ([order("BG^Gas, arterial or venous", "BLD"), PO2], "unknown_specimen"),
        ([order("ABG", "BLDV"), PO2], "other_specimen"),
        ([order(specimen="Blood^Venous"), PAO2], "other_specimen"),
        ([order("VBG^Venous blood gas"), PAO2], "other_specimen"),
        ([order(), PAO2, segment("SPM", f4="BLDC")], "other_specimen"),
        ([order(), PAO2, obx("66746-9", "V^Mixed venous", type="CWE")], "other_specimen"),
        ([order(specimen="Cord blood, arterial"), PO2], "other_specimen"),
        ([order(specimen="^^Pulmonary artery"), PO2], "other_specimen"),
        *(([order(specimen=f"^^{name}"), PO2], "other_specimen") for name in ("Pulm artery", "Non-arterial")),
        ([order(specimen="UR"), obx("2951-2", "120", "mmol/L")], "other_specimen"),
    ],
)
def test_only_arterial_blood_gives_pao2(segments, cause):
    decoded = decode(oru(*segments))
    assert (values(decoded), causes(decoded)) == (({}, [cause]) if cause else ({"pao2": 70}, []))


def test_in_oul_the_specimen_comes_before_its_orders():
    segments = [
        segment("SPM", f4="BLDV"),
        order(),
        obx("11556-8", "40", "mmHg"),
        segment("SPM", f4="BLDA"),
        order(),
        PO2,
    ]
    assert values(decode(message(PID, *segments, kind="OUL^R22"))) == {"pao2": 70}


def test_a_blood_gas_analyser_needs_only_a_profile():
    def gas(specimen):
        results = obx("pO2^M", "8.4", type="ST"), obx("pCO2^M", "....", "kPa", type="ST"), obx("Lac^M", "2", "mM?")
        profile = {"codes": {"pO2": "11556-8", "pCO2": "11557-6", "lac": "lactate"}, "units": {"pO2": "kPa"}}
        more = {"unit_names": {"mM?": "mmol/L"}, "specimens": {"S1": "arterial", "S2": "venous"}}
        return values(decode(oru(order(specimen=specimen), *results, kind="ORU^R30"), **profile, **more))

    assert (gas("S1"), gas("S2")) == ({"pao2": 63.005183, "lactate": 2}, {"lactate": 2})


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (obx("3150-0", "38"), obx("19994-3", "40"), {"fio2": 0.4}),
        (obx("151976", "7.6"), obx("16929192", "8"), {"peep": 8}),
        (obx("149530", "90"), obx("147842", "88"), {"heart_rate": 88}),
        (obx("150021", "110"), obx("150037", "120"), {"sbp": 120}),
        (obx("19255-9", "77", "mmHg"), PAO2, {"pao2": 70}),
        (obx("2703-7", "77", "mmHg", status="P"), PAO2, {"pao2": 70}),
    ],
)
def test_preference_decides_between_sources_in_either_order(first, second, expected):
    assert values(decode(oru(first, second))) == values(decode(oru(second, first))) == expected


def test_of_two_modules_with_one_code_the_profile_chooses_else_the_first():
    raw = oru(obx("151804", "3.5", sub_id="1.12.1.1"), obx("151804", "12", sub_id="1.1.1.1"))
    assert (values(decode(raw)), causes(decode(raw))) == ({"peep": 3.5}, ["second_source"])
    assert values(decode(raw, prefer_sub_ids=["1.1"])) == {"peep": 12}


def test_an_fio2_typed_on_a_gas_request_yields_to_the_ventilators():
    raw = oru(order(), PAO2, obx("3150-0", "21"), order("V^Ventilator"), obx("152196", "60"))
    assert values(decode(raw)) == {"pao2": 70, "fio2": 0.6}


@pytest.mark.parametrize(
    ("status", "text", "unit", "expected"),
    [
        ("R", "70", "mmHg", (70, PRELIMINARY)),
        ("", "70", "mmHg", (70, FINAL)),
        ("C", "70", "mmHg", (70, CORRECTED)),
        ("D", "70", "mmHg", (70, RETRACTED)),
        ("D", '""', "", (None, RETRACTED)),
        ("W", "", "furlongs", (None, RETRACTED)),
        ("C", "Clotted, disregard", "mmHg", (None, RETRACTED)),
    ],
)
def test_statuses(status, text, unit, expected):
    assert rows(decode(oru(obx("2703-7", text, unit, status=status)))) == [("P1", "pao2", TAKEN_MS, *expected)]


def test_a_retraction_comes_before_the_value_that_replaces_it():
    decoded = decode(oru(PAO2, obx("2703-7", "49", "mmHg", status="D")))
    assert [row[3:] for row in rows(decoded)] == [(49, RETRACTED), (70, FINAL)]


def test_a_cancelled_order_and_an_alarm_give_no_values():
    assert not decode(oru(order(f25="X"), PAO2)).events
    assert causes(decode(oru(PAO2, kind="ORU^R40"))) == ["irrelevant_message"]


OFF = {"ventilated": 0, "niv": 0, "high_flow": 0}
DEVICE, MODE = "107117-4", "20124-4"


@pytest.mark.parametrize(
    ("code", "texts", "expected"),
    [
        (DEVICE, ["Ventilator", "ETT", "Mechanical ventilation", "Tracheostomy/ventilator"], OFF | {"ventilated": 1}),
        (DEVICE, ["BiPAP", "CPAP mask", "Non-invasive ventilation", "Noninvasive ventilator"], OFF | {"niv": 1}),
        (DEVICE, ["High flow nasal cannula", "HFNC", "Optiflow", "7^Heated high-flow^L"], OFF | {"high_flow": 1}),
        (DEVICE, ["Nasal cannula", "Venturi", "Non-rebreather mask", "Trach collar", "Extubated to NC"], OFF),
        (DEVICE, ["Trach to vent"], OFF | {"ventilated": 1}),
        (DEVICE, ["Mask ventilation", "Nasal ventilation"], OFF | {"niv": 1}),
        (DEVICE, ["Hi-Flow NC", "HHHFNC"], OFF | {"high_flow": 1}),
        (DEVICE, ["Spontaneous ventilation, nasal cannula", "High flow non-rebreather"], OFF),
        (DEVICE, ["High flow mask", "Hi-flow mask", "Hi flow nebuliser"], OFF),
        (DEVICE, ["None (Room air)", "RA", "Self-ventilating on air"], OFF | {"fio2": 0.21}),
        (DEVICE, ["Extubated", "Non-ventilated", "Non-intubated"], {"ventilated": 0}),
        (DEVICE, ["Spontaneous ventilation", "Vent standby", "Bag-mask ventilation", "Pre-intubation"], {}),
        (DEVICE, ["Tracheostomy", "off ventilator", "not intubated", "CPAP via trach", "Gadget", "ETT~RA"], {}),
        (MODE, ["VCV", "A/C", "PC-SIMV", "PRVC", "50013^MNDRY_VENT_MODE_PCV^99MNDRY"], OFF | {"ventilated": 1}),
        (MODE, ["NIV PC", "S/T", "Mask PCV"], OFF | {"niv": 1}),
        (MODE, ["CPAP"], {"niv": 1}),
        (MODE, ["PSV", "CPAP/PS", "Standby", "Standby (AC/VC)", "VAPS"], {}),
    ],
)
def test_device_and_mode_give_the_support(code, texts, expected):
    for text in texts:
        assert values(decode(oru(obx(code, text, type="CWE" if "^" in text else "ST")))) == expected, text


def test_the_device_overrules_the_mode_and_the_profile_both():
    raw = oru(obx(MODE, "PCV", type="ST"), obx(DEVICE, "BiPAP mask", type="ST"))
    assert values(decode(raw)) == OFF | {"niv": 1}
    assert values(decode(raw, support={"BiPAP mask": "invasive"})) == OFF | {"ventilated": 1}


def test_only_what_a_profile_could_recover_is_worth_a_dead_letter():
    assert decode(oru(obx("FLO12", "5"))).dead_letter_cause == "unmapped_code"
    assert decode(oru(obx("FLO12", "5")), codes={"flo12": "ignore"}).dead_letter_cause is None
    assert decode(oru(obx("FLO12", "5")), ignore_other_codes=True).dead_letter_cause is None
    assert decode(oru(obx("20^MNDRY_X^99MNDRY", "5", sub_id="1.7.4.20"))).dead_letter_cause is None
    assert decode(oru(obx("148065", "5"), obx("8867-4", "-999"))).dead_letter_cause is None


def test_every_loinc_code_has_the_right_check_digit():
    for code in (code for system, code in MEANINGS if system == "LN"):
        digits = [int(digit) for digit in reversed(code.replace("-", ""))]
        assert sum(digits[::2]) % 10 == -sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2]) % 10, code


def test_the_reference_list_of_codes_is_followed(shared):
    names = {"vent_resp_rate_total": "vent_resp_rate", "tidal_volume_set": "tidal_volume"}
    for row in csv.DictReader((shared / "hl7" / "codes.csv").open()):
        meaning = MEANINGS.get(("LN" if row["system"] == "LOINC" else "MDC", row["code"]))
        target = meaning.target if meaning else "ignore"
        if row["action"] == "map":
            name = names.get(row["variable"], row["variable"])
            assert target in (name, name.rpartition("_")[0]) and not meaning.any_blood, row
        elif row["action"] == "do_not_map":
            assert target == ("blood_pressure" if row["code"] == "85354-9" else "ignore"), row
        elif row["note"] == "only with an arterial specimen":
            assert target == row["variable"] and meaning.any_blood, row
