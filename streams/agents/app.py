"""The Faust application: an agent and a changelog-backed table for each stage."""

import asyncio
import logging
import time
from collections.abc import Iterable, Sequence
from typing import Any, cast

import faust
from faust.tables import TableManager
from faust.types import TP, EventT

from ardswatch.streams.agents.driver import FAUST_LOG, BatchConsumer, Batches
from ardswatch.streams.agents.lag import Lag
from ardswatch.streams.agents.partition import Hooks, Partition, Stage
from ardswatch.streams.kafka.topics import AGENTS_GROUP
from ardswatch.streams.service.context import Context
from ardswatch.streams.service.health import STUCK_AFTER_S

_SAVE_TIMEOUT_S = 5
_RECOVERY_TIMEOUT_S = 600
_START_AFRESH_AFTER_S = 2 * STUCK_AFTER_S  # a worker that hangs and still sends heartbeats is replaced by no other
_log = logging.getLogger(__name__)


class _State(faust.Table[bytes, bytes]):
    """Faust recovers a partition's rows from the changelog; the agent's logic then holds them in its own form."""

    logger = FAUST_LOG
    app: "Agents"
    stage: Stage

    def _partition(self, number: int) -> Partition | None:
        return self.app.partitions.get(TP(self.app.cluster.name(self.stage.source), number))

    def persisted_offset(self, tp: TP) -> int | None:
        partition = self._partition(tp.partition)
        return partition.changelog_offset if partition and partition.logic else -1

    def apply_changelog_batch(self, batch: Iterable[EventT[Any]]) -> None:
        for event in batch:
            partition = self._partition(event.message.partition)
            if partition is not None and partition.logic is None:
                records: Any = event.value
                partition.recover(records)


class _Tables(TableManager):
    logger = FAUST_LOG

    async def on_start(self) -> None:
        """As Faust's, without a second's wait for tables that are declared late."""
        await self._update_channels()
        await self.recovery.start()


class Agents(faust.App):
    """Lives until something fails. Its state is then dropped, and a new one recovers from the changelogs."""

    logger = FAUST_LOG

    def __init__(self, context: Context, stages: Sequence[Stage]) -> None:
        self.cluster = context.cluster
        self.partitions: dict[TP, Partition] = {}
        self._health = context.health
        self._lag = Lag(context.metrics, AGENTS_GROUP, context.cluster)
        self._stages = {self.cluster.name(stage.source): stage for stage in stages}
        self._failure: asyncio.Future[BaseException] = asyncio.Future()
        self._handover = asyncio.Lock()
        super().__init__(
            self.cluster.group(AGENTS_GROUP),
            broker="kafka://",
            store="memory://",
            loop=asyncio.get_running_loop(),
            TableManager=_Tables,
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            table_standby_replicas=0,
            stream_recovery_delay=0,
            stream_wait_empty=False,
        )
        self.boot_strategy.enable_kafka_producer = False  # each partition writes through its own fenced producer
        for stage in stages:
            self._declare(stage)
        self.on_partitions_revoked.connect(self._save_all)
        self.on_rebalance_complete.connect(self._start_recovered)

    def _declare(self, stage: Stage) -> None:
        source = self.topic(self.cluster.name(stage.source), schema=Batches(), acks=False)
        changelog = self.topic(self.cluster.name(stage.changelog), schema=Batches(), acks=False, allow_empty=True)
        table = _State(self, name=stage.name, changelog_topic=changelog, recovery_buffer_size=2)
        table.stage = stage
        self.tables.add(table)

        @self.agent(source, name=stage.name)
        async def agent(stream: Any) -> None:
            async for event in stream.noack().events():
                if partition := self.partitions.get(event.message.tp):
                    partition.take(event.value)

    async def run(self) -> None:
        starting = asyncio.create_task(self.start())
        try:
            await self._report_health(starting)
        except asyncio.CancelledError:
            self.consumer.stop_flow()  # or more would be published after the last checkpoint
            self.flow_control.suspend()
            await self._save_all()
            raise
        finally:
            starting.cancel()
            await asyncio.gather(*(partition.close() for partition in self.partitions.values()))
            self.partitions.clear()
            self._lag.report([])
            await self.stop()

    async def _report_health(self, starting: asyncio.Task[None]) -> None:
        recovering_since_s = time.monotonic()
        while not (await asyncio.wait([self._failure], timeout=0.1 if self._health.trouble else 0.5))[0]:
            if starting.done():
                starting.result()
            for service in (self, self._fetcher, self.consumer, cast(TableManager, self.tables).recovery):
                if service.crash_reason is not None:
                    raise service.crash_reason
            now_s = time.monotonic()
            if self.rebalancing or not self.rebalancing_count:
                self._health.not_ready("recovering")
                if now_s - recovering_since_s > _RECOVERY_TIMEOUT_S:
                    raise TimeoutError("recovery did not finish")
                continue
            recovering_since_s = now_s
            if not all(partition.logic for partition in self.partitions.values()):
                raise TimeoutError("Faust gave up waiting for the end of a changelog")
            busy_s = max((now_s - (each.busy_since_s or now_s) for each in self.partitions.values()), default=0)
            if busy_s > _START_AFRESH_AFTER_S:
                raise TimeoutError("a partition's write to Kafka has not returned")
            if busy_s > STUCK_AFTER_S:
                self._health.not_ready("stuck")
            elif any(
                each.starved_for_s(self.consumer.highwater(tp)) > STUCK_AFTER_S for tp, each in self.partitions.items()
            ):
                raise TimeoutError("records are waiting in Kafka and none arrive")
            else:
                self._health.ready()
            self._lag.report(
                (tp, self.consumer.highwater(tp) - each.progress.position, each.oldest_waiting_ms)
                for tp, each in self.partitions.items()
            )
        raise self._failure.result()

    def _fail(self, error: BaseException) -> None:
        if not self._failure.done():
            self._failure.set_result(error)

    async def crash(self, reason: BaseException) -> None:
        self._fail(reason)

    async def _save_all(self, *_: Any, **__: Any) -> None:
        """A checkpoint that does not finish only means that the next owner repeats more."""
        saving = [asyncio.create_task(self._save(partition)) for partition in self.partitions.values()]
        if saving:
            await asyncio.wait(saving, timeout=_SAVE_TIMEOUT_S)

    async def _save(self, partition: Partition) -> None:
        try:
            await partition.save()
        except Exception as error:
            if partition.logic is not None:  # its changes have been taken and not written
                self._fail(error)

    async def _on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        """Claim each partition before Faust finds the end of its changelog, so that nothing can follow that end."""
        async with self._handover:
            try:
                for tp in self.partitions.keys() - assigned:
                    await self.partitions.pop(tp).close()
                await asyncio.gather(*(self._claim(tp) for tp in assigned if tp.topic in self._stages))
            except Exception as error:
                return self._fail(error)
        await super()._on_partitions_assigned(assigned, generation_id)
        return None

    async def _claim(self, tp: TP) -> None:
        if held := self.partitions.get(tp):
            if held.logic is not None and await held.claim():
                return
            await held.close()

        async def log_start() -> int:
            return int((await consumer.earliest_offsets(tp))[tp])

        consumer: Any = self.consumer
        hooks = Hooks(lambda at: consumer._commit({tp: at}), log_start, lambda n: self._lag.lost(tp, n), self._fail)
        self.partitions[tp] = Partition(self._stages[tp.topic], tp.partition, self.cluster, hooks)
        await self.partitions[tp].claim()

    async def _start_recovered(self, *_: Any, **__: Any) -> None:
        async with self._handover:
            cast(TableManager, self.tables).recovery.flush_buffers()
            recovered = {tp: each for tp, each in self.partitions.items() if each.logic is None and each.recovered}
            try:
                ends = await self.consumer.highwaters(*recovered)
                for tp, partition in recovered.items():
                    await partition.start(ends[tp])
            except Exception as error:
                self._fail(error)
            else:
                if recovered:
                    _log.info("took over partitions", extra={"partitions": sorted({tp.partition for tp in recovered})})

    def _new_consumer(self) -> Any:
        return BatchConsumer(
            self.transport,
            callback=self.topics.on_message,
            on_partitions_revoked=self._on_partitions_revoked,
            on_partitions_assigned=self._on_partitions_assigned,
            beacon=self.beacon,
            loop=self.loop,
            cluster=self.cluster,
            readers=self.partitions,
        )

    def _create_directories(self) -> None:
        """Nothing is kept on the worker's disk."""
