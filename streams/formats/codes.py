"""The standard codes that are mapped, in order of preference, and the look-alikes that must never be."""

import re
from collections.abc import Iterable
from typing import Final, NamedTuple

from ardswatch.processors.variables import BY_NAME

OWN_SYSTEM: Final = "99ARDSWATCH"
"""The coding system whose codes are the variables' names, for those that have no standard code."""

BLOOD_PRESSURE: Final = "blood_pressure"
OXYGEN_DEVICE: Final = "oxygen_device"
VENT_MODE: Final = "vent_mode"
SPECIMEN: Final = "specimen"
CHEST_REPORT: Final = "chest_report"
IGNORE: Final = "ignore"
TARGETS: Final = (*BY_NAME, BLOOD_PRESSURE, OXYGEN_DEVICE, VENT_MODE, SPECIMEN, CHEST_REPORT, IGNORE)


class Meaning(NamedTuple):
    target: str
    rank: int = 1
    any_blood: bool = False  # counts only where the specimen is known to be arterial
    unit: str = ""  # what the code itself implies, for a value that comes without one


# For each target, one string a rank, best first. LOINC codes have a hyphen; MDC codes are NUMBER=REFID, less "MDC_";
# SNOMED CT codes begin with S. "?" marks a code for any blood, and "@" gives the unit that a code implies.
_PREFERENCES = {
    "heart_rate": (
        "147842=ECG_HEART_RATE 147842=ECG_CARD_BEAT_RATE",
        "8867-4 S364075005",
        "149514=PULS_RATE 149522=BLD_PULS_RATE_INV",
        "149530=PULS_OXIM_PULS_RATE 8889-8",
        "149546=PULS_RATE_NON_INV",
    ),
    "resp_rate": (
        "151570=AWAY_RESP_RATE 151594=CO2_RESP_RATE",
        "9279-1 151562=RESP_RATE 151554=RESP_RATE S86290005",
        "151578=TTHOR_RESP_RATE",
    ),
    "spo2": ("59408-5 150456=PULS_OXIM_SAT_O2 S431314004",),
    "sbp": (
        "76215-3 150037=PRESS_BLD_ART_ABP_SYS 150033=PRESS_BLD_ART_SYS",
        "8480-6 150017=PRESS_BLD_SYS S271649006",
        "76534-7 150021=PRESS_BLD_NONINV_SYS 150301=PRESS_CUFF_SYS",
    ),
    "dbp": (
        "76213-8 150038=PRESS_BLD_ART_ABP_DIA 150034=PRESS_BLD_ART_DIA",
        "8462-4 150018=PRESS_BLD_DIA S271650006",
        "76535-4 150022=PRESS_BLD_NONINV_DIA 150302=PRESS_CUFF_DIA",
    ),
    "map": (
        "76214-6 150039=PRESS_BLD_ART_ABP_MEAN 150035=PRESS_BLD_ART_MEAN",
        "8478-0 150019=PRESS_BLD_MEAN",
        "76536-2 150023=PRESS_BLD_NONINV_MEAN 150303=PRESS_CUFF_MEAN",
    ),
    BLOOD_PRESSURE: (
        "150036=PRESS_BLD_ART_ABP 150032=PRESS_BLD_ART",
        "85354-9 55284-4 35094-2 150016=PRESS_BLD S75367002",
        "150020=PRESS_BLD_NONINV 150300=PRESS_CUFF",
    ),
    "temperature": (
        "8329-5 60834-9 60836-4 8334-5 8332-9 150368=TEMP_CORE 188436=TEMP_BLD 150372=TEMP_ESOPH 150348=TEMP_FOLEY"
        " 188420=TEMP_RECT",
        "8310-5 150364=TEMP_BODY S386725007",
        "8331-1 8333-7 188424=TEMP_ORAL 150392=TEMP_TYMP",
        "150344=TEMP",
        "8328-7",
    ),
    "vent_resp_rate": ("19840-8 152490=VENT_RESP_BTSD_PSAZC_RATE",),
    "plateau_pressure": ("76259-1 60829-9 151784=PRESS_RESP_PLAT 152424=VENT_PRESS_RESP_PLAT 151960=VENT_PRESS_PLAT",),
    "peak_pressure": ("76531-3 151817=PRESS_AWAY_INSP_PEAK 151817=PRESS_AWAY_INSP_MAX 151973=VENT_PRESS_AWAY_MAX",),
    "mean_airway_pressure": ("76530-5 151975=VENT_PRESS_AWAY_MEAN 151795=PRESS_AWAY_MEAN",),
    "tidal_volume": (
        "152664=VOL_AWAY_TIDAL_EXP",
        "76222-9 20118-6 151980=VENT_VOL_TIDAL 151868=VOL_AWAY_TIDAL",
        "152660=VOL_AWAY_TIDAL_INSP",
        "20112-9 16929196=VENT_VOL_TIDAL_SETTING",
    ),
    "minute_volume": (
        "152000=VENT_VOL_MINUTE_EXP 151884=VOL_MINUTE_AWAY_EXP",
        "151996=VENT_VOL_MINUTE 152008=VENT_VOL_MINUTE_AWAY 151880=VOL_MINUTE_AWAY",
        "76009-0 152004=VENT_VOL_MINUTE_INSP",
    ),
    "fio2": (
        "19994-3 16930360=CONC_GASDLV_O2_INSP_SETTING",
        "3150-0 71835-3 153144=CONC_GASDLV_O2_INSP 151920=VENT_CONC_AWAY_O2_INSP S250774007",
        "152196=CONC_AWAY_O2_INSP",
    ),
    "peep": (
        "20077-4 16929192=VENT_PRESS_AWAY_END_EXP_POS_SETTING 16929020=PRESS_AWAY_END_EXP_POS_SETTING",
        "76248-4 151976=VENT_PRESS_AWAY_END_EXP_POS S250854009",
        "151804=PRESS_AWAY_END_EXP_POS",
    ),
    "o2_flow": ("3151-8",),
    OXYGEN_DEVICE: ("107117-4",),
    VENT_MODE: ("20124-4 184352=VENT_MODE",),
    "pao2": ("2703-7 159756=CONC_PO2_ART", "11556-8?", "19255-9", "19254-2?"),
    "paco2": ("2019-8 159752=CONC_PCO2_ART", "11557-6?", "32771-8"),
    "ph": ("2744-1 159748=CONC_PH_ART", "11558-4?", "33254-4"),
    "sao2": ("2708-6 150324=SAT_O2_ART", "20564-1?"),
    SPECIMEN: ("31208-2 66746-9",),
    "lactate": ("2518-9@mmol/L", "32693-4@mmol/L 2524-7@mmol/L 14118-4@mg/dL", "2519-7@mmol/L"),
    "bicarbonate": ("1963-8", "1960-4 1959-6", "2028-9"),
    "sodium": ("2951-2", "2947-0 32717-1"),
    "potassium": ("2823-3", "6298-4 32713-0"),
    "creatinine": ("2160-0@mg/dL 14682-9@umol/L", "38483-4@mg/dL"),
    "bun": ("3094-0@mg/dL 22664-7@mmol/L 14937-7@mmol/L", "6299-2@mg/dL"),
    "glucose": ("2345-7@mg/dL 14749-6@mmol/L", "2339-0@mg/dL 15074-8@mmol/L", "41653-7@mg/dL 14743-9@mmol/L"),
    "bilirubin": ("1975-2@mg/dL 14631-6@umol/L",),
    "albumin": ("1751-7 61151-7 61152-5",),
    "hemoglobin": ("718-7@g/dL 59260-0@mmol/L", "20509-6@g/dL 30313-1@g/dL"),
    "hematocrit": ("4544-3", "20570-8"),
    "wbc": ("6690-2 26464-8",),
    "platelets": ("777-3 26515-7",),
    "procalcitonin": ("33959-8 75241-0",),
    "bnp": ("30934-4 42637-9",),
    "gcs": ("9269-2 153728=SCORE_GLAS_COMA",),
    "urine_output": ("9187-6",),
    "age": ("30525-0",),
    "height": ("8302-2 3137-7 188740=LEN_BODY_ACTUAL", "68060=ATTR_PT_HEIGHT"),
    "weight": ("29463-7 3141-9 188736=MASS_BODY_ACTUAL", "68063=ATTR_PT_WEIGHT"),
    CHEST_REPORT: ("30745-4 36643-5 36554-4 36572-6 24648-8 42272-5 30746-2 24642-1 24627-2 29252-4 S399208008",),
    # These overrule any other code that is sent beside them.
    IGNORE: (
        # Gases and saturations that are not arterial, and other things in mmHg or percent.
        "2705-2 2704-5 19211-2 14864-3 28648-4 28649-2 19258-3 19256-7 19257-5 2706-0 19214-6 19991-9 50984-4 150656"
        " 2021-4 2020-6 19212-0 28644-3 19891-1 151708 2746-6 2745-8 19213-8 2756-5 2748-2"
        " 2711-0 2709-4 28642-7 28643-5 150332 160352 150452 150488 150688 152440 153132 3147-6 152192"
        # Parts of the ventilator's rate, volume and pressure; limits; flows that may be an oxygenator's.
        " 19839-0 33438-3 151586 16928802 152498 152538 151808 152788 152720 16929968 153208 20116-0 152676 16929224"
        " 151819 19941-4"
        # Temperatures that are not the body's, and pulmonary and venous pressures.
        " 60955-2 150356 188440 150388 188508 8440-0 8385-7 8414-5 150045 150046 150047 150087"
        # Other analytes and other fluids, and the ideal weight.
        " 2532-0 5821-4 2161-8 3095-7 3091-6 2955-3 1968-7 1974-5 33762-6 50064-5",
    ),
}

_MDC_UNITS = {
    "264864=BEAT_PER_MIN 264928=RESP_PER_MIN 264672=PER_MIN 264896=PULS_PER_MIN": "/min",
    "262688=PERCENT 268384=VOL_PERCENT": "%",
    "262656=DIMLESS": "1",
    "266016=MMHG": "mm[Hg]",
    "265987=KILO_PASCAL": "kPa",
    "265986=HECTO_PASCAL": "hPa",
    "266048=CM_H2O": "cm[H2O]",
    "266098=MILLI_BAR": "mbar",
    "268192=DEGC": "Cel",
    "266560=FAHR": "[degF]",
    "263762=MILLI_L": "mL",
    "263744=X_L 263744=L": "L",
    "265216=L_PER_MIN 265216=X_L_PER_MIN": "L/min",
    "265234=MILLI_L_PER_MIN": "mL/min",
    "263441=CENTI_M": "cm",
    "263520=INCH": "[in_i]",
    "263875=KILO_G": "kg",
    "263904=LB": "[lb_av]",
    "263136=PH": "[pH]",
    "266866=MILLI_MOLE_PER_L": "mmol/L",
    "266994=MILLI_EQUIV_PER_L": "meq/L",
    "264274=MILLI_G_PER_DL": "mg/dL",
}
UCUM_BY_MDC: Final = {
    name: ucum
    for entries, ucum in _MDC_UNITS.items()
    for entry in entries.split()
    for name in entry.replace("=", "=MDC_DIM_").split("=")
}

_SYSTEMS = {
    "LN": ("LN", "LOINC", "HTTP://LOINC.ORG", "2.16.840.1.113883.6.1", "URN:OID:2.16.840.1.113883.6.1"),
    "MDC": ("MDC", "URN:ISO:STD:ISO:11073:10101", "URN:STD:ISO:11073:10101", "URN:OID:2.16.840.1.113883.6.24"),
    "SCT": ("SCT", "SNOMED", "SNOMED-CT", "SNOMEDCT", "SNM", "HTTP://SNOMED.INFO/SCT"),
    OWN_SYSTEM: (OWN_SYSTEM,),
}
_SYSTEM_BY_NAME = {name: system for system, names in _SYSTEMS.items() for name in names}
_SHAPES = {"LN": re.compile(r"\d{1,7}-\d"), "MDC": re.compile(r"\d{5,9}|MDC_\w+"), "SCT": re.compile(r"\d{6,18}")}


def _meanings() -> dict[tuple[str, str], Meaning]:
    meanings = {(OWN_SYSTEM, name.upper()): Meaning(name, 0, unit=known.unit) for name, known in BY_NAME.items()}
    for target, ranks in _PREFERENCES.items():
        for rank, entries in enumerate(ranks):
            for entry in entries.split():
                codes, _, unit = entry.partition("@")
                meaning = Meaning(target, rank, codes.endswith("?"), unit)
                system = "LN" if "-" in codes else "SCT" if codes[0] == "S" else "MDC"
                for code in codes.lstrip("S").rstrip("?").replace("=", "=MDC_").split("="):
                    meanings[system, code] = meaning
    return meanings


MEANINGS: Final = _meanings()


def standard_code(code: str, system: str = "") -> tuple[str, str] | None:
    """The key into MEANINGS, or None for a local code, even one that looks standard.

    >>> standard_code("8867-4"), standard_code("150456", "mdc"), standard_code("150456", "99EPIC")
    (('LN', '8867-4'), ('MDC', '150456'), None)
    """
    code = code.upper()
    if not system or code.startswith("MDC_"):
        return next((key for key in (("LN", code), ("MDC", code)) if key in MEANINGS), None) or (
            ("MDC", code) if code.startswith("MDC_") else None
        )
    known = _SYSTEM_BY_NAME.get(system.upper())
    return (known, code) if known == OWN_SYSTEM or (known and _SHAPES[known].fullmatch(code)) else None


def is_look_alike(codings: Iterable[tuple[str, str, str]]) -> bool:
    keys = (standard_code(code, system) for code, _, system in codings)
    return any(MEANINGS[key].target == IGNORE for key in keys if key in MEANINGS)


def meaning_of_name(name: str) -> Meaning | None:
    """What the right-hand side of a profile's `codes` means: a target, or the standard code to treat it as."""
    if name.lower() in TARGETS:
        return Meaning(name.lower())
    key = standard_code(name)
    return MEANINGS.get(key) if key else None


_NICKNAMES = {
    **dict.fromkeys(("hr", "pulse", "pulserate"), "heart_rate"),
    **dict.fromkeys(("rr", "resp", "respirations"), "resp_rate"),
    **dict.fromkeys(("bp", "nibp", "bloodpressure"), BLOOD_PRESSURE),
    **dict.fromkeys(("o2device", "oxygendev", "oxygendevice"), OXYGEN_DEVICE),
    **dict.fromkeys(("ventmode", "ventilatormode"), VENT_MODE),
    "temp": "temperature",
    "plateletcount": "platelets",
    "hb": "hemoglobin",
    "na": "sodium",
    "k": "potassium",
    # An analyser has one name for arterial and venous blood, so these get the codes that wait for the specimen.
    "po2": "11556-8",
    "pco2": "11557-6",
    "ph": "11558-4",
    "so2": "20564-1",
}


def suggest_target(name: str) -> str | None:
    """A guess for a person to confirm, from a local code's name.

    >>> suggest_target("Heart Rate"), suggest_target("pO2"), suggest_target("Lymphocytes")
    ('heart_rate', '11556-8', None)
    """
    simple = re.sub(r"[\W_]", "", name.lower())
    spelled = (
        one.name
        for one in BY_NAME.values()
        if simple in (one.name.replace("_", ""), one.label.lower().replace(" ", ""))
    )
    return _NICKNAMES.get(simple) or next(spelled, None)
