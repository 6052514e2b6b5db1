"""The clinical settings that a site may change."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from ardswatch.processors.times import DAY_MS, HOUR_MS

Definition: TypeAlias = Literal["berlin", "global", "global-resource-limited"]


@dataclass(frozen=True, slots=True)
class Rules:
    definition: Definition = "berlin"
    altitude_m: float = 0
    film_threshold: float = 0.5  # a film model's probability from which the imaging criterion is met
    stale_after_ms: int = 3 * HOUR_MS
    expire_after_ms: int = 2 * DAY_MS
    keep_discharged_ms: int = 6 * HOUR_MS  # for results that a discharge overtook, and for its cancellation
    keep_merged_ms: int = 30 * DAY_MS  # for senders that go on using the old identifier
