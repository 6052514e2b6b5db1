"""Group a stay's verdicts into episodes of hypoxaemia, and work them out again when earlier data changes."""

from collections.abc import Iterable
from operator import attrgetter

from msgspec import Struct, field
from msgspec.structs import replace

from ardswatch.processors.definitions import SEVERITY_RANK
from ardswatch.processors.oxygenation import Verdict, judge, judge_sustained_sf
from ardswatch.processors.rules import Rules
from ardswatch.processors.times import FOREVER_MS, HOUR_MS, NEVER_MS
from ardswatch.processors.variables import ID
from ardswatch.processors.window import Window

RECOVERED_AFTER_MS = 12 * HOUR_MS
UNCONFIRMED_AFTER_MS = 48 * HOUR_MS
MOST_EPISODES = 8
_SAME_SF_EVERY_MS = HOUR_MS
_PAO2, _SPO2 = ID["pao2"], ID["spo2"]
_in_time_order = attrgetter("time_ms", "ratio")


class Hypoxaemia(Struct, frozen=True, array_like=True, gc=False):
    """One deterioration. It is over at `until_ms`, unless another value meets the criterion first."""

    first: Verdict
    worst: Verdict
    last: Verdict
    until_ms: int


def _group(episodes: tuple[Hypoxaemia, ...], verdicts: Iterable[Verdict]) -> tuple[Hypoxaemia, ...]:
    grouped = list(episodes)
    for verdict in verdicts:
        current = grouped[-1] if grouped and verdict.time_ms < grouped[-1].until_ms else None
        if verdict.severity is None:
            if current:
                recovered_ms = max(verdict.time_ms, current.last.time_ms + RECOVERED_AFTER_MS)
                grouped[-1] = replace(current, until_ms=min(current.until_ms, recovered_ms))
        elif current:
            worse = SEVERITY_RANK[verdict.severity] > SEVERITY_RANK[current.worst.severity]
            until_ms = verdict.time_ms + UNCONFIRMED_AFTER_MS
            grouped[-1] = Hypoxaemia(current.first, verdict if worse else current.worst, verdict, until_ms)
        else:
            grouped.append(Hypoxaemia(verdict, verdict, verdict, verdict.time_ms + UNCONFIRMED_AFTER_MS))
    return tuple(grouped[-MOST_EPISODES:])


class History(Struct, array_like=True):
    """The verdicts that late data can still change, after the episodes that it no longer can."""

    settled: tuple[Hypoxaemia, ...] = ()
    verdicts: list[Verdict] = field(default_factory=list)
    episodes: tuple[Hypoxaemia, ...] = ()
    open_since_ms: int = NEVER_MS
    gases_due_ms: int = FOREVER_MS  # gases from this time on must be judged again
    spo2_due_ms: int = FOREVER_MS

    def refresh(self, window: Window, rules: Rules) -> None:
        with_sf = rules.definition != "berlin" and self.spo2_due_ms < FOREVER_MS
        gas_times, due_ms = window.times[_PAO2], self.gases_due_ms
        if (
            with_sf
            or (gas_times and due_ms <= gas_times[-1])
            or (self.verdicts and due_ms <= self.verdicts[-1].time_ms)
        ):
            since_ms = {
                "pf": max(self.gases_due_ms, self.open_since_ms),
                "sf": max(self.spo2_due_ms, self.open_since_ms),
            }
            verdicts = [verdict for verdict in self.verdicts if verdict.time_ms < since_ms[verdict.ratio]]
            if with_sf:
                _add_sf(verdicts, window, rules, since_ms["sf"])
            for gas in window.between(_PAO2, since_ms["pf"], FOREVER_MS):
                if verdict := judge(window, rules, "pf", *gas):
                    verdicts.append(verdict)
            verdicts.sort(key=_in_time_order)
            known = len(self.verdicts)
            only_added = verdicts[:known] == self.verdicts
            self.episodes = _group(self.episodes, verdicts[known:]) if only_added else _group(self.settled, verdicts)
            self.verdicts = verdicts
        self.gases_due_ms = self.spo2_due_ms = FOREVER_MS

    def settle(self, before_ms: int) -> None:
        """Stop revising the verdicts that have left the window."""
        self.open_since_ms = before_ms
        if self.verdicts and self.verdicts[0].time_ms < self.open_since_ms:
            self.settled = _group(self.settled, (old for old in self.verdicts if old.time_ms < self.open_since_ms))
            self.verdicts = [verdict for verdict in self.verdicts if verdict.time_ms >= self.open_since_ms]


def _add_sf(verdicts: list[Verdict], window: Window, rules: Rules, since_ms: int) -> None:
    """Keep an S/F only when it says something new, or once an hour: a monitor gives twelve."""
    previous = next((verdict for verdict in reversed(verdicts) if verdict.ratio == "sf"), None)
    for reading in window.between(_SPO2, since_ms, FOREVER_MS):
        verdict = judge_sustained_sf(window, rules, *reading)
        if verdict and (
            previous is None
            or verdict.severity != previous.severity
            or verdict.time_ms - previous.time_ms >= _SAME_SF_EVERY_MS
        ):
            verdicts.append(verdict)
            previous = verdict
