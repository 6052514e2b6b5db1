"""Acknowledgements, in original and enhanced mode."""

import itertools
import os
from typing import Literal, NamedTuple

from ardswatch.streams.formats.hl7.syntax import (
    at,
    escape,
    first_line,
    split_segments,
    unescape,
    with_standard_delimiters,
)
from ardswatch.streams.formats.hl7.timestamps import format_timestamp
from ardswatch.streams.formats.outcome import Refused
from ardswatch.streams.formats.profiles import Profile

Verdict = Literal["accepted", "refused", "retry"]

# In the standard, AR and CE are the answers that do not blame the message.
_CODES = {"accepted": ("AA", "CA"), "refused": ("AE", "CR"), "retry": ("AR", "CE")}
_ERRORS = {
    "no_header": "100^Segment sequence error",
    "no_patient": "101^Required field missing",
    "unknown_charset": "103^Table value not found",
    "unavailable": "207^Application internal error",
}
_RUN = os.urandom(4).hex()
_serials = itertools.count(1)


class Ack(NamedTuple):
    code: str
    control_id: str
    text: str

    @property
    def accepted(self) -> bool:
        return self.code in ("AA", "CA")

    @property
    def retry(self) -> bool:
        return self.code in _CODES["retry"]


def header_fields(raw: bytes) -> list[str]:
    """MSH's first 18 fields, empty where they cannot be read. In Latin-1, so that an answer echoes the same bytes."""
    try:
        fields = with_standard_delimiters(first_line(raw[:4096]).decode("latin-1")).split("|", 18)
    except Refused:
        fields = []
    return fields + [""] * (18 - len(fields))


def ack_code(msh: list[str], profile: Profile, verdict: Verdict) -> str:
    """Empty where the sender asks for no answer of this kind, or the profile holds messages in place of a retry."""
    commit, application = msh[14].strip().upper(), msh[15].strip().upper()
    unwanted = ("NE", "ER" if verdict == "accepted" else "SU")
    if profile.ack_mode != "auto":
        is_commit = profile.ack_mode == "enhanced"
    elif commit in unwanted and application in (*unwanted, ""):
        return ""
    else:
        is_commit = commit in ("AL", "ER", "SU") and commit not in unwanted
    chosen = {"accepted": profile.ack_accepted, "refused": profile.ack_refused, "retry": profile.ack_retry}[verdict]
    return "" if chosen == "hold" else chosen or _CODES[verdict][is_commit]


def make_ack(msh: list[str], code: str, now_ms: int, cause: str = "", text: str = "") -> bytes:
    r"""
    >>> make_ack(header_fields(b"MSH|^~\\&|A|B|C|D|||ORU^R01|7|P|2.5"), "AA", 0).split(b"\r")[1]
    b'MSA|AA|7'
    """
    trigger = at(msh[8].split("^"), 1)
    version = msh[11] or "2.5"
    type = f"ACK^{trigger}" if version < "2.3.1" else f"ACK^{trigger}^ACK"
    ack = (
        f"MSH|^~\\&|{msh[4] or 'ARDSWATCH'}|{msh[5]}|{msh[2]}|{msh[3]}|{format_timestamp(now_ms - now_ms % 1000)}||"
        f"{type}|{_RUN}{next(_serials)}|{msh[10] or 'P'}|{version}{'||||||' + msh[17] if msh[17] else ''}\r"
        f"MSA|{code}|{msh[9]}"
    )
    if cause:
        error = _ERRORS.get(cause, "102^Data type error") + "^HL70357"
        before_2_5 = f"ERR|^^^{error.replace('^', '&')}"
        ack += f"|{escape(text)}\r" + (before_2_5 if version < "2.5" else f"ERR|||{error}|E|{cause}|||{escape(text)}")
    return f"{ack}\r".encode("latin-1", "replace")


def read_ack(raw: bytes) -> Ack | None:
    """None for anything that is not an acknowledgement."""
    try:
        segments = split_segments(with_standard_delimiters(raw.decode("latin-1").lstrip()))
    except Refused:
        return None
    msa = next((segment.split("|") for segment in segments if segment.startswith("MSA|")), None)
    return Ack(at(msa, 1).strip().upper(), at(msa, 2), unescape(at(msa, 3))) if msa else None
