"""Whether what the board shows is current. A board that has stopped must not look like a quiet ward."""

import asyncio
import time
from collections import deque
from contextlib import AsyncExitStack
from typing import Literal, TypeAlias

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from ardswatch.streams.kafka.cluster import Cluster
from ardswatch.streams.kafka.topics import (
    AGENTS_GROUP,
    ALERTS,
    ASSESSMENTS,
    DECODER_GROUP,
    EVENTS,
    INBOUND,
    MESSAGES,
    RISK,
    Topic,
)
from ardswatch.streams.web.follower import Follower

Trouble: TypeAlias = Literal["kafka_unreachable", "scoring_behind", "board_behind", "delivery_behind", "loading"]

EVERY_S = 5.0
PATIENCE_S = 60.0
TIMEOUT_S = 4.0


class Pulse:
    """A reader is behind if it has not yet got to where its topics ended a minute ago."""

    def __init__(self, cluster: Cluster, follower: Follower, receivers: list[str]) -> None:
        self._cluster, self._follower = cluster, follower
        self._groups: list[tuple[str, tuple[Topic, ...], Trouble]] = [
            (DECODER_GROUP, (MESSAGES, *INBOUND), "scoring_behind"),
            (AGENTS_GROUP, (EVENTS, ASSESSMENTS), "scoring_behind"),
        ]
        self._groups += [(receiver, (ALERTS,), "delivery_behind") for receiver in receivers]
        self._ends: deque[tuple[float, dict[TopicPartition, int]]] = deque()
        self._behind: list[Trouble] = []
        self._answered_s = time.monotonic()

    def troubles(self) -> list[Trouble]:
        if time.monotonic() - self._answered_s > 2 * EVERY_S + TIMEOUT_S:
            return ["kafka_unreachable"]
        return [*self._behind, "loading"] if self._follower.is_loading else self._behind

    async def run(self) -> None:
        async with AsyncExitStack() as stack:
            groups = [await stack.enter_async_context(self._cluster.consumer(group=name)) for name, *_ in self._groups]
            while True:
                try:
                    async with asyncio.timeout(TIMEOUT_S):
                        await self._take(groups)
                except (KafkaError, TimeoutError):
                    pass
                await asyncio.sleep(EVERY_S)

    async def _take(self, groups: list[AIOKafkaConsumer]) -> None:
        partitions = self._cluster.topic_partitions(MESSAGES, *INBOUND, EVENTS, ASSESSMENTS, RISK, ALERTS)
        firsts, ends = await groups[0].beginning_offsets(partitions), await groups[0].end_offsets(partitions)
        self._answered_s = now_s = time.monotonic()
        self._ends.append((now_s, ends))
        while len(self._ends) > 1 and now_s - self._ends[1][0] >= PATIENCE_S:
            self._ends.popleft()
        then_s, then = self._ends[0]
        if now_s - then_s < PATIENCE_S:
            return

        def due(*topics: Topic) -> dict[TopicPartition, int]:
            return {each: then[each] for each in self._cluster.topic_partitions(*topics) if then[each] > firsts[each]}

        behind: list[Trouble] = [] if self._follower.has_read(due(ASSESSMENTS, RISK, ALERTS)) else ["board_behind"]
        for group, (_, topics, trouble) in zip(groups, self._groups, strict=True):
            wanted = due(*topics)
            committed = await asyncio.gather(*map(group.committed, wanted))
            if any((offset or 0) < end for offset, end in zip(committed, wanted.values(), strict=True)):
                behind.append(trouble)
        self._behind = list(dict.fromkeys(behind))
