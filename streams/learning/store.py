"""What the learner has learned from each partition of the assessments: one record each, replaced as a whole."""

import msgspec
from msgspec import Struct, field

from ardswatch.models.learning.outcomes import Outcomes, Tally
from ardswatch.streams.kafka import packs
from ardswatch.streams.kafka.cluster import Cluster
from ardswatch.streams.roles.learning import LEARNER_STATE


class Learned(Struct):
    outcomes: Outcomes = field(default_factory=Outcomes)
    samples: list[bytes] = field(default_factory=list)  # the latest inputs, from which drift detection starts again


DECODER = msgspec.msgpack.Decoder(Learned)


async def load(cluster: Cluster) -> dict[int, Learned]:
    newest = {int(record.key): record.value async for record in cluster.read(LEARNER_STATE)}
    return {partition: packs.unpack(record, DECODER) for partition, record in newest.items()}


def tally_of(learned: dict[int, Learned], model: str) -> Tally:
    return Tally.total(each.outcomes.tallies.get(model, Tally()) for each in learned.values())
