"""Chest reports, sent as ORU or as MDM."""

import base64

from ardswatch.processors.events import CORRECTED, FINAL, PRELIMINARY, RETRACTED, Imaging
from ardswatch.streams.formats.cache import Cache
from ardswatch.streams.formats.chest import is_chest_imaging, is_headed_as_chest, report_notice
from ardswatch.streams.formats.hl7.context import Context
from ardswatch.streams.formats.hl7.results import STATUSES, codings
from ardswatch.streams.formats.hl7.structure import Fields, Order
from ardswatch.streams.formats.hl7.syntax import at, parts, unescape
from ardswatch.streams.formats.outcome import Dropped, Unusable
from ardswatch.streams.formats.profiles import Profile
from ardswatch.streams.formats.values import NULL

_PROSE = {"TX", "FT", "ED"}
_ORDER_STATUSES = {"P": PRELIMINARY, "R": PRELIMINARY, "A": PRELIMINARY, "C": CORRECTED, "X": RETRACTED}
_DOCUMENT_STATUSES = dict.fromkeys(("DI", "IP", "IN", "PA"), PRELIMINARY)
_TRIGGER_STATUSES = {"T06": CORRECTED, "T08": CORRECTED, "T10": CORRECTED, "T11": RETRACTED}
_SECTIONS = {"IMP": "IMPRESSION", "19005-8": "IMPRESSION", "18782-3": "FINDINGS", "59776-5": "FINDINGS"}
_NAMED_SECTIONS = {"IMPRESSION", "CONCLUSION", "FINDINGS", "HISTORY", "INDICATION", "COMPARISON", "TECHNIQUE"}


class ReportReader:
    def __init__(self, profile: Profile, charset: str) -> None:
        self._profile, self._charset = profile, charset
        self._verdicts = Cache(self._names_chest)

    def is_chest(self, order: Order) -> bool | None:
        """None for radiology whose names do not say."""
        request, document, results = order.request, order.document, order.results
        section = request[24] if len(request) > 24 else ""
        title = request[4] if len(request) > 4 else ""
        if not (document or (results and len(results[0]) > 3 and results[0][2] in _PROSE)):
            return self._verdicts[title, section]
        titles = [title, at(document, 25), at(document, 2)]
        if all(at(fields, 2) != "NM" for fields in results):
            titles += [at(fields, 3) for fields in results[:1]]
        verdicts = [self._verdicts[title, f"{section} {at(document, 2)}"] for title in titles if title]
        return True if True in verdicts else None if None in verdicts else False

    def _names_chest(self, key: tuple[str, str]) -> bool | None:
        return is_chest_imaging(self._profile, codings(key[0], self._charset), key[1])

    def read(self, trigger: str, order: Order, context: Context, is_chest: bool | None, reports: list[Imaging]) -> bool:
        """False if the order turns out to hold results, its name having only looked like radiology's."""
        types = {at(fields, 2) for fields in order.results}
        if not is_chest and "NM" in types:
            return False
        try:
            report = _report(order, trigger, context, self._charset, is_chest=bool(is_chest))
            if report is None:
                if not types & _PROSE:
                    return False
                raise Unusable("not_used", "imaging, not of the chest")
            reports.append(report)
        except Unusable as unusable:
            code, name = parts(at(order.request, 4)[:160], 2, self._charset)
            context.dropped.append(Dropped(unusable.cause, code, name, unusable.detail))
        return True


def _report(order: Order, trigger: str, context: Context, charset: str, *, is_chest: bool) -> Imaging | None:
    """None where the order's name did not say that it is of the chest, and its text does not either."""
    request, document = order.request, order.document
    statuses = [STATUSES.get(at(fields, 11).strip().upper()) for fields in order.results]
    standing = [
        fields for fields, status in zip(order.results, statuses, strict=True) if status not in (None, RETRACTED)
    ]
    if not is_chest and not is_headed_as_chest(_text(order.results, charset)):
        return None
    stated = (
        RETRACTED if at(document, 19) == "CA" or (RETRACTED in statuses and not standing) else None,
        _TRIGGER_STATUSES.get(trigger),
        _ORDER_STATUSES.get(at(request, 25).strip().upper()),
        _DOCUMENT_STATUSES.get(at(document, 17)),
        max((status for status in statuses if status is not None and status != RETRACTED), default=FINAL),
    )
    own_times = (at(fields, 14) for fields in order.results[:1])
    time_ms = context.first_time_ms(at(request, 7), at(document, 4), *own_times, at(document, 6))
    numbers = (at(request, 18), at(request, 3), at(document, 15), at(request, 2), at(document, 13), at(document, 12))
    study = next(filter(None, (parts(number, 1, charset)[0] for number in numbers if number != NULL)), "")
    return report_notice(_text(standing, charset), time_ms, study, next(one for one in stated if one is not None))


def _text(results: list[Fields], charset: str) -> str:
    """The lines of the report. A section that only OBX-3 names gets its heading, as the reader goes by headings."""
    lines, section = [], ""
    for fields in results:
        type, value = at(fields, 2).upper(), at(fields, 5)
        if type == "ED":
            lines.append(_attachment(value, charset))
        elif type in ("TX", "FT", "ST", "") and value != NULL:
            code, name = parts(at(fields, 3).upper(), 2)
            named = _SECTIONS.get(code.rpartition("&")[2]) or next(
                (x for x in (code, name) if x in _NAMED_SECTIONS), ""
            )
            if named and named != section and not value.lstrip().upper().startswith(named):
                lines.append(f"{named}:")
            section = named
            lines += [unescape(line, charset) for line in value.split("~")]
    return "\n".join(lines)


def _attachment(value: str, charset: str) -> str:
    _, type, subtype, encoding, data = parts(value, 5, charset)
    if type.upper() not in ("TEXT", "TX") or subtype.upper() not in ("", "PLAIN", "TXT"):
        return ""
    try:
        return base64.b64decode(data).decode(charset, "replace") if encoding.upper() == "BASE64" else data
    except ValueError:
        return ""
