"""Read the kind of breathing support from the text of an oxygen device or a ventilator mode."""

import re
from typing import Final

from ardswatch.processors.variables import ID

_VENTILATED, _NIV, _HIGH_FLOW = ID["ventilated"], ID["niv"], ID["high_flow"]
_OFF = {_VENTILATED: 0.0, _NIV: 0.0, _HIGH_FLOW: 0.0}

SUPPORT: Final[dict[str, dict[int, float]]] = {
    "invasive": _OFF | {_VENTILATED: 1.0},
    "niv": _OFF | {_NIV: 1.0},
    "cpap": {_NIV: 1.0},  # a mode that is also used through a tube, so it is no proof of extubation
    "high_flow": _OFF | {_HIGH_FLOW: 1.0},
    "oxygen": _OFF,
    "room_air": _OFF | {ID["fio2"]: 0.21},
    "extubated": {_VENTILATED: 0.0},
    "ecmo": {ID["ecmo"]: 1.0},
    "ignore": {},
}
"""What each kind of support says about the variables."""


def _rules(*rules: tuple[str, str]) -> list[tuple[str, re.Pattern[str]]]:
    return [(kind, re.compile(rf"\b(?:{words})\b")) for kind, words in rules]


_NON_INVASIVE = r"non ?invasive|niv|nimv|ni?ppv|n ?cpap|nasal cpap|helmet|[ai]vaps|s t"
_HI_FLOW = r"hi(?:gh?)? ?flow"
_HIGH_FLOW_WORDS = _HI_FLOW + r"(?:o2)?|h{0,2}hfnc|hfn?ot?|hfnp|hft|nhf|optiflow|airvo|vapotherm"
_INVASIVE_MODES = (
    r"[vp] ?cv|[vp]c|a ?c|acv|ac[vp]c|[vp]c? ?ac|[vp]? ?simv|s? ?cmv|imv|ippv|prvc|aprv|asv|mmv|apv\w*|hfov|nava"
    r"|assist(?:ed)? control(?:led)?|(?:volume|pressure) (?:regulated|control(?:led)?)|airway pressure release"
)
# The first rule that matches decides.
_DEVICES = _rules(
    ("ignore", r"stand ?by|bag (?:valve|mask)|bvm|ambu|manual vent\w*|laryngeal mask|lma"),
    ("oxygen", _HI_FLOW + r" (?:neb\w*|(?:face |oxygen |o2 )?mask|non ?rebreath\w*)"),
    ("high_flow", _HIGH_FLOW_WORDS),
    ("niv", _NON_INVASIVE + r"|(?:mask|nasal|mouthpiece|negative pressure) ventilation"),
    ("oxygen", r"t ?piece|t tube|trach\w* (?:collar|mask)"),
    ("invasive", r"ett|et tube|endotracheal|(?:re)?intubat(?:ed|ion)|invasive"),
    ("ignore", r"(?:cpap|bi ?pap) .*(?:trach\w*|vent\w*)|(?:trach\w*|vent\w*) .*(?:cpap|bi ?pap)"),
    ("niv", r"cpap|bi ?pap|bpap|bi ?level"),
    ("oxygen", r"venturi|venti ?mask|vent mask"),
    ("invasive", r"vent|ventilat(?:or|ed|ion)|imv"),
    ("ignore", r"trach\w*|other|unknown"),
    ("oxygen", r"(?:nasal )?(?:cann?ulae?|prongs?|specs)|nc|(?:face ?)?mask|non ?rebreath\w*|nrb|nrm|oxymi[sz]er"),
    ("oxygen", r"oxymask|face tent|low flow|reservoir|blow by|nebuli[sz]er"),
    ("room_air", r"room ?air|ambient air|^(?:on |spontaneous )?air$|ra"),
    ("oxygen", r"^none$"),
    ("extubated", r"extubat(?:ed|ion)"),
    ("ecmo", r"ecmo"),
    ("ignore", r"spontaneous"),
)
_MODES = _rules(
    ("ignore", r"stand ?by"),
    ("high_flow", _HIGH_FLOW_WORDS + "|o2 therapy"),
    ("niv", _NON_INVASIVE + "|mask"),
    ("invasive", _INVASIVE_MODES + "|invasive"),
    ("cpap", r"^(?:cpap|bi ?pap)$"),
    # Used with a tube and with a mask alike, or says nothing of the patient.
    ("ignore", r"psv?|pressure support|volume support|vs|spont?\w*|spn|cpap|bi ?pap|bi ?level|duo ?pap|pav|asb|sbt"),
    ("ignore", r"^off$|^none$|other|unknown"),
    ("extubated", r"extubat(?:ed|ion)"),
)
_NARRATIVE = re.compile(
    r"\b(?:no|not|off|from|to|or|pre|stop\w*|remov\w*|discontinu\w*|wean\w*|refus\w*|plan\w*|prn)\b"
)
# Whole phrases that their single words would misrepresent.
_REWORDINGS = [
    (re.compile(phrase), plain)
    for phrase, plain in {
        r"^extubated to ": "",
        r"^(trach\w*|ett) to vent": r"\1 vent",
        r"\b(?:non|un) ?(?:ventilated|intubated)\b": "extubated",
        r"\b(?:spontaneous\w*|self) ventilat\w*(?: on\b)?": "spontaneous",
    }.items()
]


def kind_of_support(text: str, *, is_mode: bool) -> str | None:
    """A key of SUPPORT, or None where the text is unknown, lists several or tells a story.

    >>> [kind_of_support(text, is_mode=False) for text in ("None (Room air)", "High-flow nasal cannula", "off CPAP")]
    ['room_air', 'high_flow', None]
    >>> [kind_of_support(text, is_mode=True) for text in ("PC-SIMV+", "NIV-PC", "CPAP/PSV")]
    ['invasive', 'niv', 'ignore']
    """
    words = " ".join(re.findall(r"[^\W_]+", text[:200].lower()))
    for phrase, plain in _REWORDINGS:
        words = phrase.sub(plain, words)
    if "~" in text or ";" in text or (words != "off" and _NARRATIVE.search(words)):
        return None
    return next((kind for kind, rule in (_MODES if is_mode else _DEVICES) if rule.search(words)), None)
