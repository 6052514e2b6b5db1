"""What `decode` prints: a line for each thing in an event, or a summary of a feed."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ardswatch.processors.events import FINAL, RETRACTED, Event, Imaging, Location
from ardswatch.processors.times import to_datetime
from ardswatch.processors.variables import VARIABLES, Cadence, Variable
from ardswatch.streams.formats.codes import suggest_target
from ardswatch.streams.formats.decoder import Decoder
from ardswatch.streams.formats.outcome import CAUSES, Decoded, Dropped, Refused
from ardswatch.streams.formats.values import FROM_DEVICE

_STATUSES = ("preliminary", "final", "corrected", "retracted")
_MARKS = {"admitted": "admission", "discharged": "discharge"}
_MOST_KINDS = 2000
_LISTED = 40
# For each cause that a table of the profile cures: the table, and a hint at what to write.
_CURES = {
    "unknown_unit": ("unit_names", "a unit such as mmHg"),
    "missing_unit": ("units", "the unit that this code is sent in"),
    "unknown_support": ("support", "invasive, niv, high_flow, oxygen, room_air or ignore"),
}


@lru_cache(maxsize=4096)
def _iso(time_ms: int) -> str:
    return to_datetime(time_ms).isoformat(timespec="milliseconds" if time_ms % 1000 else "seconds")[:-6] + "Z"


def lines_of(event: Event) -> Iterator[dict[str, Any]]:
    """Only what the sender gave as a result is an `observation` or a `retraction`."""
    who = {"patient": event.patient, "authority": event.authority}
    for time_ms, number, value, status, rank in event.readings:
        variable = VARIABLES[number]
        line = {"type": _type(variable, status, rank), **who, "variable": variable.name, "time": _iso(time_ms)}
        yield line | {"value": None if math.isnan(value) else value, "unit": variable.unit, "status": _STATUSES[status]}
    for notice in event.notices:
        when = {**who, "time": _iso(notice.time_ms)}
        if isinstance(notice, Location):
            yield {"type": "location", **when, "ward": notice.unit, "bed": notice.bed}
        elif isinstance(notice, Imaging):
            bilateral = None if notice.status == RETRACTED else notice.bilateral
            finding = {"variable": f"{notice.source}_bilateral", "value": bilateral, "status": _STATUSES[notice.status]}
            yield {"type": "imaging", **when, **finding, "study": notice.study, "evidence": notice.evidence}
        else:
            yield {"type": "merge", **when, "into_patient": notice.patient, "into_authority": notice.authority}


def _type(variable: Variable, status: int, rank: int) -> str:
    if rank < FROM_DEVICE or variable.name == "fio2":
        return "retraction" if status == RETRACTED else "observation"
    if variable.cadence is Cadence.MARK:
        return _MARKS[variable.name] if status == FINAL else f"cancelled_{_MARKS[variable.name]}"
    return "support" if variable.cadence is Cadence.SETTING else "demographic"


class Summary:
    """Prints as a TOML file: the findings are its comments, and its tables are a profile to start from."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._messages: Counter[str] = Counter()
        self._authorities: dict[str, Counter[str]] = defaultdict(Counter)
        self._taken: dict[str, Counter[str]] = defaultdict(Counter)
        self._dropped: dict[str, Counter[Dropped]] = defaultdict(Counter)
        self._refused: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, result: Decoded | Refused) -> None:
        self._messages[result.feed] += 1
        if isinstance(result, Refused):
            self._refused[result.feed][result.cause] += 1
            return
        dropped = self._dropped[result.feed]
        dropped.update(
            one if len(dropped) < _MOST_KINDS or one in dropped else Dropped(one.cause) for one in result.dropped
        )
        for event in result.events:
            self._authorities[result.feed][event.authority] += 1
            self._taken[result.feed].update(line.get("variable", line["type"]) for line in lines_of(event))

    def __str__(self) -> str:
        sections = []
        for feed in self._messages:
            # A sender's text must not end the comment that it stands in.
            findings = ("".join(filter(str.isprintable, line)) for line in self._findings(feed))
            sections += [f"# {line}".rstrip() for line in findings] + ["", *self._starter(feed)]
        return "\n".join(sections).rstrip()

    def _findings(self, feed: str) -> Iterator[str]:
        refused = self._refused[feed]
        yield f"Feed {feed}: {self._messages[feed]:,} messages, {refused.total():,} refused"
        for cause, count in refused.most_common():
            yield f"{count:>8,}  {cause}: {CAUSES[cause].meaning}"
        if authorities := self._authorities[feed].most_common(_LISTED):
            yield "Patients' authorities: " + ", ".join(name or "(none)" for name, _ in authorities)
        sources: dict[str, dict[str, None]] = defaultdict(dict)
        for name, plan in self._decoder.plans():
            if name == feed and not plan.fault:
                sources[plan.target][f"{plan.code} [{plan.unit or 'no unit'}]" if plan.convert else plan.code] = None
        if self._taken[feed]:
            yield from ("", "Taken")
        for name, count in self._taken[feed].most_common():
            yield f"{count:>8,}  {name:<21}{', '.join(sources.pop(name, ()))}"
        for name, codes in sources.items():
            if name in ("blood_pressure", "oxygen_device", "vent_mode", "specimen"):
                yield f"{'':>8}  {name:<21}{', '.join(codes)}"
        for cause, (_, meaning) in CAUSES.items():
            if found := [(one, count) for one, count in self._dropped[feed].most_common() if one.cause == cause]:
                yield from ("", f"Dropped as {cause}: {meaning}")
                for one, count in found[:_LISTED]:
                    yield f"{count:>8,}  " + "  ".join(dict.fromkeys(filter(None, (one.code, one.name, one.detail))))
                if rest := found[_LISTED:]:
                    yield f"{sum(count for _, count in rest):>8,}  of {len(rest):,} other kinds"

    def _starter(self, feed: str) -> Iterator[str]:
        """Every guess is left commented out: only someone who knows the feed can confirm it."""
        dropped, table = self._dropped[feed], f"feeds.{_quoted(feed) if not feed.isidentifier() else feed}"
        causes = {*self._refused[feed], *(one.cause for one in dropped)}
        entries: dict[str, dict[str, str]] = defaultdict(dict)
        for one in dropped:
            if one.cause in ("unmapped_code", "unmapped_device_code", "conflicting_codes") and one.code:
                guess = _quoted(suggest_target(one.name) or suggest_target(one.code) or "ignore")
                entries["codes"][one.code] = f"{guess}  # {_quoted(one.name)[1:-1]}" if one.name else guess
            elif one.cause in _CURES and (key := one.code if one.cause == "missing_unit" else one.detail):
                entries[_CURES[one.cause][0]][key] = f'""  # {_CURES[one.cause][1]}'
        if not entries and "no_time_zone" not in causes:
            return
        yield "# A profile to start from. Check each line that you want, and take away its first #."
        yield f"[{table}]"
        if "no_time_zone" in causes:
            yield '# time_zone = "America/Chicago"  # where the sender\'s clock is'
        for name, lines in entries.items():
            yield from ("", f"[{table}.{name}]", *(f"# {_quoted(key)} = {line}" for key, line in sorted(lines.items())))
        yield ""


def _quoted(text: str) -> str:
    return json.dumps("".join(filter(str.isprintable, text)), ensure_ascii=False)
