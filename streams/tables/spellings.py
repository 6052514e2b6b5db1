"""Numbers and times as people write them. What could mean two things is never settled here."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from ardswatch.processors.times import to_ms
from ardswatch.streams.tables.conventions import Conventions, named_zone


class UnreadableError(Exception):
    """Its message completes a sentence that begins with the column's name, and does not quote the cell."""


MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", ".", "\\n"})
AMBIGUOUS_NUMBER = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_TRUTHS = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}
_DECORATION = re.compile(r"^(?:[<>]=?|[≤≥]) ?| ?%$")
_GROUP_SPACE = re.compile(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3}(?!\d))")
_NUMBERS = {
    name: re.compile(rf"[+-]?(?=[{mark}]?\d)(?:[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+|\d*)(?:[{mark}]\d*)?(?:e[+-]?\d+)?")
    for name, mark, group in (("point", ".", ","), ("comma", ",", "."))
}


def number_readings(text: str) -> dict[str, float]:
    """What a number is with each decimal mark that it can have. A result such as `<0.1` is read as its bound.

    >>> number_readings("1.234"), number_readings("7,35"), number_readings("1 234.5")
    ({'point': 1.234, 'comma': 1234.0}, {'comma': 7.35}, {'point': 1234.5})
    """
    plain = _GROUP_SPACE.sub("", _DECORATION.sub("", text.lower().replace("−", "-")))
    if plain in _TRUTHS:
        return dict.fromkeys(_NUMBERS, _TRUTHS[plain])
    bare = {"point": plain.replace(",", ""), "comma": plain.replace(".", "").replace(",", ".")}
    return {name: float(bare[name]) for name, pattern in _NUMBERS.items() if pattern.fullmatch(plain)}


def read_number(text: str, decimal: Callable[[], str | None]) -> float:
    """`decimal` is asked only where the mark matters."""
    readings = number_readings(text)
    if not readings:
        raise UnreadableError("is not a number")
    if len(set(readings.values())) == 1:
        return next(iter(readings.values()))
    if (mark := decimal()) is None:
        raise UnreadableError("could have a decimal mark or a thousands mark: give --decimal point or --decimal comma")
    return readings[mark]


_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)(?![\d:])"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_CLOCK = (
    r"(?:(?:,? at |,? +|[t_:])(?P<hour>\d\d?)(?:[:.h]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d)"
    r"(?:[.,](?P<fraction>\d{1,9}))?)?)?(?: ?(?P<half>[ap])\.?m\.?)?)?"
)
_ZONE = r" ?(?P<utc>z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<zone_hour>\d\d?)(?::?(?P<zone_minute>[0-5]\d))?)?"
_TIMES = [
    re.compile(r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?" + date + _CLOCK + _ZONE)
    for date in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        rf"(?P<first>\d\d?)(?:[-/]|\. ?)(?P<other>\d\d?)(?:[-/]|\. ?){_YEAR}",
        rf"{_DAY}[-/ ]?{_MONTH}(?:[-/]|,? )?(?P<year>\d{{4}}|\d\d)",
        rf"{_MONTH}[-/ ]{_DAY}(?:[-/]|,? ){_YEAR}",
        r"(?P<year>(?:19|2[0-2])\d\d)(?P<month>\d\d)(?P<day>\d\d)",
    )
]
_HL7_TIME = re.compile(r"^(\d{8})(?=\d{4}(?:\d\d)?(?:$|[.+-]))")
_NOT_A_TIME = "is not a date and time, such as 2024-03-01T14:30:00Z"


def _time_parts(text: str) -> dict[str, str]:
    plain = _HL7_TIME.sub(r"\1t", " ".join(text.lower().split()))
    for pattern in _TIMES:
        if match := pattern.fullmatch(plain):
            return match.groupdict("")
    return {}


def date_order_shown(text: str) -> str | None:
    """
    >>> [date_order_shown(text) for text in ("13/01/2024", "1/13/24 08:00", "01/02/2024", "01.02.2024", "2024-01-13")]
    ['dmy', 'mdy', None, None, None]
    """
    parts = _time_parts(text)
    if "first" not in parts:
        return None
    return "dmy" if int(parts["first"]) > 12 else "mdy" if int(parts["other"]) > 12 else None


def read_time_ms(text: str, conventions: Conventions, date_order: Callable[[], str | None]) -> int:
    """`date_order` is asked only for dates that give the day and the month as numbers before the year.

    >>> read_time_ms("2 Jan 1970 1:00 AM", Conventions("Europe/Paris"), lambda: None)
    86400000
    """
    parts = _time_parts(text)
    if not parts:
        raise UnreadableError(_NOT_A_TIME)
    if "first" in parts:
        if (order := "dmy" if int(parts["first"]) == int(parts["other"]) else date_order()) is None:
            raise UnreadableError("could have the day or the month first: give --date-order dmy or --date-order mdy")
        parts["day"], parts["month"] = (parts["first"], parts["other"])[:: 1 if order == "dmy" else -1]
    year = int(parts["year"]) + (0 if len(parts["year"]) == 4 else 2000 if parts["year"] < "69" else 1900)
    month = int(parts["month"]) if parts["month"].isdigit() else _MONTHS.index(parts["month"]) + 1
    hour, minute, second = (int(parts[name] or 0) for name in ("hour", "minute", "second"))
    if parts["half"] and hour <= 12:
        hour = hour % 12 + 12 * (parts["half"] == "p")
    end_of_day = (hour, minute, second) == (24, 0, 0)
    microsecond = int(parts["fraction"][:6].ljust(6, "0"))
    try:
        zone: tzinfo | None = UTC if parts["utc"] else None
        if parts["sign"]:
            offset = timedelta(hours=int(parts["zone_hour"]), minutes=int(parts["zone_minute"] or 0))
            zone = timezone(offset if parts["sign"] == "+" else -offset)
        moment = datetime(year, month, int(parts["day"]), 0 if end_of_day else hour, minute, second, microsecond, zone)
        moment += timedelta(days=end_of_day)
    except (ValueError, OverflowError):
        order_used = f" when read as {date_order()}" if "first" in parts else ""
        raise UnreadableError(f"is not a real date and time{order_used}") from None
    return to_ms(moment) if zone else local_time_ms(moment, conventions)


def local_time_ms(moment: datetime, conventions: Conventions) -> int:
    if conventions.timezone is None:
        raise UnreadableError("names no time zone: give --timezone, such as --timezone UTC or --timezone Europe/Berlin")
    zone = named_zone(conventions.timezone)
    before, after = moment.replace(tzinfo=zone), moment.replace(tzinfo=zone, fold=1)
    if conventions.clock_change is None and before.utcoffset() != after.utcoffset():
        raise UnreadableError(
            f"falls in an hour that a change of the clocks repeats or skips in {conventions.timezone}: "
            "add the UTC offset to it, or give --clock-change before or --clock-change after"
        )
    return to_ms(after if conventions.clock_change == "after" else before)
