"""How to reach a Kafka cluster, and the topics that it must have."""

import asyncio
import re
import ssl
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, Literal, Self

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.conn import create_conn, get_ip_port_afi
from aiokafka.errors import KafkaError, SaslAuthenticationFailed, UnsupportedSaslMechanismError
from aiokafka.partitioner import murmur2

from ardswatch.processors.errors import InputError
from ardswatch.processors.times import DAY_MS, HOUR_MS, MINUTE_MS
from ardswatch.streams.kafka.closing import stop_client
from ardswatch.streams.kafka.topics import EVENTS, MAX_RECORD_BYTES, Topic

SESSION_TIMEOUT_MS = 6000
"""How long a silent process keeps its partitions. Kafka refuses less than 6 s unless it is configured to."""
HEARTBEAT_MS = 750
REQUEST_TIMEOUT_MS = 15_000
_COMMIT_TIMEOUT_S = 3


class KafkaUnavailableError(ConnectionError):
    """Kafka has not confirmed the request. It is safe to try again."""


@lru_cache(maxsize=1 << 18)
def key_hash(key: bytes) -> int:
    """The hash by which Java's, kafka-python's and aiokafka's producers choose a partition."""
    return int(murmur2(key)) & 0x7FFFFFFF


async def try_to_commit(consumer: AIOKafkaConsumer, offsets: dict[TopicPartition, int]) -> str | None:
    """Commit, or say why not. In a task of its own, so that the client can neither hang nor cancel the caller."""
    commit = asyncio.create_task(consumer.commit(offsets))
    try:
        if not (await asyncio.wait([commit], timeout=_COMMIT_TIMEOUT_S))[0]:
            return "no answer"
        if commit.cancelled():
            return "cancelled"
        return type(error).__name__ if (error := commit.exception()) else None
    finally:
        commit.cancel()


@dataclass
class Cluster:
    servers: str
    prefix: str = ""
    tls: ssl.SSLContext | None = None
    sasl_mechanism: str = "SCRAM-SHA-512"
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    partitions: dict[str, int] = field(default_factory=dict)
    """Partition counts by unprefixed name, as `ensure_topics` or `find_topics` found them."""

    @classmethod
    def from_settings(cls, settings: SimpleNamespace, servers: str) -> Self:
        tls = None
        if settings.kafka_tls or settings.kafka_ca or settings.kafka_cert:
            try:
                tls = ssl.create_default_context(cafile=settings.kafka_ca)
                if settings.kafka_cert:
                    tls.load_cert_chain(settings.kafka_cert, settings.kafka_key)
            except ssl.SSLError as error:
                raise InputError(f"--kafka-ca, --kafka-cert and --kafka-key must be PEM files: {error}") from None
        if bool(settings.kafka_username) != bool(settings.kafka_password):
            raise InputError("--kafka-username and --kafka-password (or ARDSWATCH_KAFKA_PASSWORD) go together")
        if settings.kafka_username and settings.kafka_sasl_mechanism == "PLAIN" and tls is None:
            raise InputError("SASL PLAIN would send the password in the clear: add --kafka-tls")
        if not re.fullmatch(r"[A-Za-z0-9._-]{0,100}", settings.topic_prefix):
            raise InputError("--topic-prefix may have up to 100 letters, digits, dots, hyphens and underscores")
        for server in servers.split(","):
            if "/" in server or not server.strip().rpartition(":")[2].isdecimal():
                raise InputError(f"--kafka takes HOST:PORT, or several with commas between them, not {server!r}")
        sasl = settings.kafka_sasl_mechanism, settings.kafka_username, settings.kafka_password
        return cls(servers, settings.topic_prefix, tls, *sasl)

    def name(self, topic: Topic) -> str:
        return self.prefix + topic.name

    def group(self, name: str) -> str:
        return f"{self.prefix}ardswatch-{name}"

    def partition_of(self, topic: Topic, key: bytes) -> int:
        return key_hash(key) % self.partitions[topic.name]

    def topic_partitions(self, *topics: Topic) -> list[TopicPartition]:
        return [TopicPartition(self.name(t), number) for t in topics for number in range(self.partitions[t.name])]

    def client_options(self) -> dict[str, Any]:
        """Arguments that the clients of both aiokafka and kafka-python take."""
        options: dict[str, Any] = {
            "bootstrap_servers": [server.strip() for server in self.servers.split(",")],
            "client_id": "ardswatch",
            "security_protocol": "SSL" if self.tls else "PLAINTEXT",
            "ssl_context": self.tls,
        }
        if self.username:
            options["security_protocol"] = f"SASL_{options['security_protocol']}"
            options["sasl_mechanism"] = self.sasl_mechanism
            options["sasl_plain_username"], options["sasl_plain_password"] = self.username, self.password
        return options

    @asynccontextmanager
    async def consumer(
        self,
        *topics: Topic,
        group: str | None = None,
        start: Literal["earliest", "latest"] = "earliest",
        listener: ConsumerRebalanceListener | None = None,
        **overrides: Any,
    ) -> AsyncIterator[AIOKafkaConsumer]:
        """With a group, a share of the partitions, and offsets that the caller commits. Without, every partition."""
        options = {
            "group_id": self.group(group) if group else None,
            "enable_auto_commit": False,
            "auto_offset_reset": start,
            "session_timeout_ms": SESSION_TIMEOUT_MS,
            "heartbeat_interval_ms": HEARTBEAT_MS,
            "request_timeout_ms": REQUEST_TIMEOUT_MS,
            "fetch_max_wait_ms": 1000,
        }
        consumer = AIOKafkaConsumer(**self.client_options(), **options | overrides)
        try:
            if group and topics:
                consumer.subscribe([self.name(topic) for topic in topics], listener=listener)
            await consumer.start()
            if topics and not group:
                consumer.assign(self.topic_partitions(*topics))
                for partition in consumer.assignment():  # fix where "latest" is before the caller goes on
                    await consumer.position(partition)
            yield consumer
        finally:
            await stop_client(consumer)

    async def read(self, topic: Topic) -> AsyncIterator[ConsumerRecord]:
        """All the records that a topic holds now, one partition after another."""
        async with self.consumer(topic, fetch_max_wait_ms=20) as consumer:
            for partition, end in sorted((await consumer.end_offsets(self.topic_partitions(topic))).items()):
                while await consumer.position(partition) < end:
                    for record in (await consumer.getmany(partition, timeout_ms=1000)).get(partition, ()):
                        if record.offset < end:
                            yield record

    def find_topics(self, topics: Iterable[Topic]) -> None:
        """Learn the partition counts of topics that a service has created."""
        with self._admin() as admin:
            if missing := self._count_partitions(admin, list(topics)):
                raise InputError(
                    f"Kafka at {self.servers} has no topic {self.name(missing[0])}: "
                    "start `ardswatch serve` on it first, or check --topic-prefix"
                )

    def ensure_topics(
        self, topics: Iterable[Topic], *, partitions: int, replication: int | None = None, retention_days: float = 7
    ) -> None:
        """Create the topics that are missing. Those that exist are the operator's, and stay as they are."""
        from kafka import errors

        topics = list(topics)
        with self._admin() as admin:
            missing = self._count_partitions(admin, topics)
            existing = [self.partitions[t.name] for t in topics if t.by_patient and t not in missing]
            partitions = existing[0] if existing else partitions
            replication = replication or min(3, len(admin.describe_cluster()["brokers"]))
            wanted = {
                self.name(topic): {
                    "num_partitions": topic.partitions or partitions,
                    "replication_factor": replication,
                    "configs": _topic_settings(topic, replication, retention_days),
                }
                for topic in missing
            }
            for result in admin.create_topics(wanted, raise_errors=False)["topics"] if wanted else ():
                error = errors.for_code(result["error_code"])
                if error not in (errors.NoError, errors.TopicAlreadyExistsError):  # another process may be starting
                    raise InputError(
                        f"cannot create topic {result['name']}: {result['error_message'] or error.message}"
                    )
            deadline = time.monotonic() + 60
            while missing and (missing := self._count_partitions(admin, missing)):
                if time.monotonic() > deadline:
                    raise KafkaUnavailableError(f"topic {self.name(missing[0])} was created but has not appeared")
                time.sleep(0.05)
        for topic in topics:
            if topic.by_patient and self.partitions[topic.name] != self.partitions.get(EVENTS.name, partitions):
                raise InputError(
                    f"topic {self.name(topic)} has {self.partitions[topic.name]} partitions and {self.name(EVENTS)} "
                    f"has {self.partitions[EVENTS.name]}; topics that are keyed by patient need the same number"
                )

    def _admin(self) -> Any:
        from kafka import KafkaAdminClient, errors

        if self.tls or self.username:
            asyncio.run(self._check_credentials())
        try:
            return KafkaAdminClient(**self.client_options(), bootstrap_timeout_ms=5000)
        except (errors.KafkaError, OSError) as error:
            raise KafkaUnavailableError(
                f"cannot reach Kafka at {self.servers} ({type(error).__name__}); "
                "check the address, and that the --kafka-tls and --kafka-username settings match its listener"
            ) from None

    async def _check_credentials(self) -> None:
        """The clients try again after a failed handshake and report only a time-out, so make one to see the cause."""
        options = self.client_options()
        host, port, _ = get_ip_port_afi(options.pop("bootstrap_servers")[0])
        try:
            (await create_conn(host, port, request_timeout_ms=5000, **options)).close()
        except ssl.SSLCertVerificationError as error:
            raise InputError(f"Kafka's certificate is not trusted ({error.verify_message}): see --kafka-ca") from None
        except SaslAuthenticationFailed:
            raise InputError(f"Kafka at {self.servers} refused the user name or the password") from None
        except UnsupportedSaslMechanismError:
            raise InputError(f"Kafka does not offer {self.sasl_mechanism}: see --kafka-sasl-mechanism") from None
        except (KafkaError, OSError):
            return  # another of the brokers may answer

    def _count_partitions(self, admin: Any, topics: list[Topic]) -> list[Topic]:
        """Note the counts of the topics that exist, and return the others."""
        found = {topic["name"]: len(topic["partitions"]) for topic in admin.describe_topics()}
        self.partitions |= {t.name: found[self.name(t)] for t in topics if found.get(self.name(t))}
        return [topic for topic in topics if not found.get(self.name(topic))]


def _topic_settings(topic: Topic, replication: int, retention_days: float) -> dict[str, str]:
    retention_ms = int((topic.retention_days or retention_days) * DAY_MS)
    settings: dict[str, object] = {
        "cleanup.policy": "delete",
        "retention.ms": retention_ms,
        # Kafka deletes only whole segments, so their length bounds how long data outlives its retention.
        "segment.ms": max(1000, min(6 * HOUR_MS, retention_ms // 8)),
        "segment.bytes": 128 << 20,
        "max.message.bytes": MAX_RECORD_BYTES + (1 << 20),
        "min.insync.replicas": max(1, replication - 1),
        "unclean.leader.election.enable": "false",
        "message.timestamp.type": "LogAppendTime",  # a sender's clock can neither hasten nor put off deletion
    }
    if topic.compacted:  # recovery reads whatever has not been compacted yet
        settings |= {
            "cleanup.policy": "compact,delete",
            "segment.ms": 5 * MINUTE_MS,
            "min.cleanable.dirty.ratio": 0.2,
            "max.compaction.lag.ms": DAY_MS,
            "delete.retention.ms": HOUR_MS,
        }
    return {key: str(value) for key, value in settings.items()}
