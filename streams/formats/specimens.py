"""Tell from a specimen's code or name, or an order's name, what was sampled."""

import re
from collections.abc import Mapping
from typing import Final

ARTERIAL: Final = "arterial"
OTHER_BLOOD: Final = "venous"  # or capillary, or from a cord or a circuit
NOT_BLOOD: Final = "not_blood"
UNKNOWN: Final = ""
SPECIMENS: Final = (ARTERIAL, OTHER_BLOOD, NOT_BLOOD)

_ARTERIAL = re.compile(r"\b(?:art[eé]ri|artery|(?:blda|abld|art|abg|a line|122552005|24336 0|24337 8)\b)")
_VENOUS = re.compile(r"\b(?:ven[oöei]|vein|(?:bldv|vbld|ven|vbg|cvc|122555007|24339 4|24340 2)\b)")
_ELSEWHERE = re.compile(
    r"\b(?:[ck]apill|arteriali[sz]|umbilic|pulm\w* art|no[nt] ?art|mixed ven|oxygenator|membrane|circuit|scalp"
    r"|(?:heel|finger) ?(?:prick|stick)|(?:bldc|bldco|bldmv|cap|cbg|cbld|cord|umb|122554006|122556008)\b)"
)
_NOT_BLOOD = re.compile(
    r"\b(?:urin|pleura|periton|ascit|cerebrospinal|synovial|dialys[ai]te|gastric|sputum|stool|lavage|amniotic"
    r"|(?:ur|urc|urt|csf|plr|flu|fld|fluid|bal|drain|122575003)\b)"
)


def specimen_of(texts: list[str], local: Mapping[str, str], *, is_order: bool = False) -> str:
    """`texts` are the codes and names of one specimen or order. Any sign that it is not arterial wins.

    >>> specimen_of(["BLDA"], {}), specimen_of(["Blood, cord arterial"], {}), specimen_of(["BLD", "Whole blood"], {})
    ('arterial', 'venous', '')
    >>> specimen_of(["Gas (arterial or venous)"], {}, is_order=True)
    ''
    """
    for text in texts:
        if named := local.get(text.strip().lower()):
            return named
    words = " ".join(re.findall(r"[^\W_]+", " ".join(texts).lower()))
    arterial = _ARTERIAL.search(words)
    if _ELSEWHERE.search(words):
        return OTHER_BLOOD
    if _VENOUS.search(words):
        return UNKNOWN if arterial and is_order else OTHER_BLOOD
    if _NOT_BLOOD.search(words) and not is_order:
        return NOT_BLOOD
    return ARTERIAL if arterial else UNKNOWN
