"""What subscribers have been told of a patient, and the table that says what to tell them next."""

from hashlib import blake2b
from typing import Literal, TypeAlias

from msgspec import Struct, field

from ardswatch.processors.actions import Action
from ardswatch.processors.conditions import Shown
from ardswatch.processors.definitions import SEVERITY_RANK
from ardswatch.processors.records import Kind, Phase, Priority, Review, Severity, State
from ardswatch.processors.times import HOUR_MS, NEVER_MS, to_datetime

VERDICT_LASTS_MS = 24 * HOUR_MS
LONGEST_SNOOZE_MS = 12 * HOUR_MS
_ORIGIN: dict[str, State] = {"cardiac_cause": "not_met", "ards": "met"}

Told: TypeAlias = Literal["nothing", "open", "ended"]

# A pair that is not listed says nothing.
ANNOUNCEMENTS: dict[tuple[Told, Shown], tuple[Phase, ...]] = {
    ("nothing", "open"): ("start",),
    ("nothing", "over"): ("start", "end"),  # the data came too late to act on, so both are marked as replay
    ("open", "over"): ("end",),
    ("open", "superseded"): ("end",),
    ("open", "absent"): ("withdraw",),
    ("ended", "open"): ("start",),
    ("ended", "absent"): ("withdraw",),
}
TOLD_AFTER: dict[Phase, Told] = {"start": "open", "escalate": "open", "end": "ended", "withdraw": "nothing"}


class Episode(Struct, array_like=True):
    id: str
    kind: Kind
    onset_ms: int | None
    told: Told = "nothing"
    steps: int = 0
    severity: Severity | None = None
    unheard: bool = False  # its last alert paged no one
    acknowledged: bool = False


class Ledger(Struct, array_like=True):
    """A stay's episodes, and what a clinician has said of them."""

    episodes: list[Episode] = field(default_factory=list)
    overinflated_ms: int = NEVER_MS  # when a breath was last seen beyond the protective limits
    review: Review | None = None
    reviewed_need: int = 0

    def find(self, kind: Kind, onset_ms: int | None) -> Episode | None:
        for episode in self.episodes:
            if episode.onset_ms == onset_ms and episode.kind == kind:
                return episode
        return None

    def open_episodes(self) -> list[Episode]:
        return [episode for episode in self.episodes if episode.told == "open"]

    def acknowledged(self) -> tuple[str, ...]:
        return tuple(episode.id for episode in self.open_episodes() if episode.acknowledged)

    def origin(self) -> State:
        return _ORIGIN.get(self.review.kind, "unknown") if self.review else "unknown"

    def silences(self, kind: Kind) -> bool:
        """Confirming ARDS silences nothing. Only a snooze silences an alert about how the ventilator is set."""
        if self.review is None or self.review.kind == "ards":
            return False
        return self.review.kind == "snooze" or kind != "ventilation"

    def take(self, action: Action) -> None:
        if action.kind == "acknowledge":
            for episode in self.open_episodes():
                episode.acknowledged |= episode.id == action.episode
        elif action.kind == "clear":
            self.review = None
        else:
            lasts_ms = min(action.snooze_ms, LONGEST_SNOOZE_MS) if action.kind == "snooze" else VERDICT_LASTS_MS
            self.review = Review(action.kind, action.user, to_datetime(action.wall_ms + lasts_ms))
            self.reviewed_need = max((need_of(each.kind, each.severity) for each in self.open_episodes()), default=0)
            for episode in self.open_episodes():
                episode.unheard |= self.silences(episode.kind)  # so it is announced again when the review lapses


def need_of(kind: Kind, severity: Severity | None) -> int:
    """What a review yields to: a warning to an onset, and that to a worse grade or to imaging's confirmation."""
    return 2 * max(1, SEVERITY_RANK[severity]) + (kind == "ards") if kind in ("oxygenation", "ards") else 0


def episode_id(patient_key: str, kind: Kind, time_ms: int) -> str:
    """The same for the same patient, kind and event time, whenever and wherever it is worked out."""
    return blake2b(f"{patient_key}/{kind}/{time_ms}".encode(), digest_size=12).hexdigest()


def priority_of(kind: Kind, severity: Severity | None) -> Priority:
    if kind == "ards" or severity == "severe":
        return "high"
    return "low" if kind == "oxygenation" and severity != "moderate" else "medium"
