"""Gather the values of a JSON document, which may be about many patients and times, into events."""

from collections.abc import Iterable

from ardswatch.processors.events import Event, Notice, Reading
from ardswatch.streams.formats.clock import is_live
from ardswatch.streams.formats.identity import Identity
from ardswatch.streams.formats.profiles import Profile


class Gathering:
    """A live feed gives one event for each patient. A replayed one gives one for each time that something was known."""

    def __init__(self, profile: Profile, received_ms: int) -> None:
        self.is_live = is_live(profile, received_ms)
        self._received_ms = received_ms
        self._events: dict[tuple[int, Identity], tuple[list[Reading], list[Notice]]] = {}

    def add(
        self, identity: Identity, known_ms: int, readings: Iterable[Reading] = (), notices: Iterable[Notice] = ()
    ) -> None:
        own = self._events.setdefault((self._received_ms if self.is_live else known_ms, identity), ([], []))
        own[0].extend(readings)
        own[1].extend(notices)

    def events(self) -> list[Event]:
        return [
            Event(*identity, known_ms, readings, tuple(notices), self._received_ms, not self.is_live)
            for (known_ms, identity), (readings, notices) in sorted(self._events.items(), key=lambda item: item[0][0])
            if readings or notices
        ]
