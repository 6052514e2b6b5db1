"""Records that could not be used. A dead letter's value is the original bytes, and its headers say why and whence."""

import asyncio
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, NamedTuple

from aiokafka import ConsumerRecord
from prometheus_client import Counter

from ardswatch.streams.kafka.cluster import Cluster
from ardswatch.streams.kafka.producer import Producer
from ardswatch.streams.kafka.topics import DEAD_LETTERS, MAX_RECORD_BYTES, PIPELINE, RECEIVED_HEADER, RESENT

if TYPE_CHECKING:
    from ardswatch.streams.service.context import Metrics

_OURS = "dead-letter-"
_MOST_HEADER_BYTES = 10_000


class DeadLetter(NamedTuple):
    id: int
    time_ms: int
    cause: str
    detail: str
    feed: str
    source: str  # topic/partition/offset
    resent: bool
    key: bytes | None
    value: bytes
    headers: list[tuple[str, bytes]]  # the original's


def dead_letter_counter(metrics: "Metrics") -> Counter:
    return metrics.get(Counter, "dead_letters_total", "Records sent to dead letters.", ["cause"])


def bury(
    producer: Producer, record: ConsumerRecord, cause: str, detail: str = "", feed: str = "", part: bytes | None = None
) -> asyncio.Future[int]:
    """`part` stands for a packed record of which one entry failed."""
    source = f"{record.topic}/{record.partition}/{record.offset}"
    value = (record.value or b"") if part is None else part
    if len(value) > MAX_RECORD_BYTES:
        value, cause, detail = (
            value[:MAX_RECORD_BYTES],
            "too_large",
            f"only the start is kept; the whole is at {source}",
        )
    headers = {"cause": cause, "detail": detail[:1000], "feed": feed, "source": source}
    encoded = [(_OURS + name, text.encode(errors="replace")) for name, text in headers.items()]
    if sum(len(name) + len(content or b"") for name, content in record.headers) <= _MOST_HEADER_BYTES:
        encoded = [*record.headers, *encoded]
    return producer.send(DEAD_LETTERS, value, key=record.key and record.key[:1000], headers=encoded, partition=0)


async def read(cluster: Cluster) -> AsyncIterator[DeadLetter]:
    """The dead letters that Kafka holds now, oldest first, without the repeats that a restart makes."""
    resent = {record.key async for record in cluster.read(RESENT)}
    seen = set()
    async for record in cluster.read(DEAD_LETTERS):
        headers = {name: (value or b"").decode(errors="replace") for name, value in record.headers}
        cause, detail, feed, source = (headers.get(_OURS + name, "") for name in ("cause", "detail", "feed", "source"))
        value = record.value or b""
        if (identity := hash((source, value))) not in seen:
            seen.add(identity)
            was_resent = b"%d" % record.offset in resent
            # A message that is sent again becomes known when it is, so it loses its stamp of arrival.
            theirs = [each for each in record.headers if not each[0].startswith((_OURS, RECEIVED_HEADER))]
            yield DeadLetter(
                record.offset, record.timestamp, cause, detail, feed, source, was_resent, record.key, value, theirs
            )


async def resend(cluster: Cluster, producer: Producer, letters: list[DeadLetter]) -> None:
    """Put letters back on the partitions that they came from, in order, and only then note that this was done."""
    topics = {cluster.name(topic): topic for topic in PIPELINE}
    sent = []
    for letter in letters:
        name, partition, _ = letter.source.split("/")
        sent.append(
            producer.send(topics[name], letter.value, key=letter.key, headers=letter.headers, partition=int(partition))
        )
    await asyncio.gather(*sent)
    await asyncio.gather(*(producer.send(RESENT, b"", key=b"%d" % letter.id) for letter in letters))
