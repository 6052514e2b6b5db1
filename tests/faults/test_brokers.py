import asyncio
from contextlib import ExitStack
from dataclasses import replace

import psutil
import pytest

from ardswatch.streams.kafka.broker import Broker, free_port
from support.faults import Rig, behind_a_wire, is_ready, kill_and_restart_broker
from support.kafka import NO_FSYNC, eventually, fresh_cluster
from support.service import get


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs Linux to make another process's writes fail")
async def test_the_broker_is_killed_and_then_cannot_write_to_its_disk(tmp_path, real_stays):
    with (
        Broker(tmp_path / "kafka", properties=NO_FSYNC) as broker,
        Rig(tmp_path, fresh_cluster(broker.address), real_stays) as rig,
    ):
        await asyncio.gather(rig.gateway.ready(), rig.start().ready())
        async with rig.sending(0.4):
            await kill_and_restart_broker(broker)
        async with rig.sending(0.4):
            psutil.Process(broker.process.pid).rlimit(psutil.RLIMIT_FSIZE, (1000, 1000))
            refusals = rig.told_to_retry
            await eventually(lambda: rig.told_to_retry > refusals)
            acknowledged = len(rig.acknowledged)

            async def says_why():
                answer = await get(rig.gateway.addresses["http"], "/readyz")
                return answer.status_code == 503 and answer.json()["services"]["kafka"] == "unreachable"

            await eventually(says_why)
            assert len(rig.acknowledged) == acknowledged
            await kill_and_restart_broker(broker)
        await rig.check()
        await eventually(lambda: is_ready(rig.gateway))


async def test_a_worker_is_cut_off_writes_late_after_the_takeover_and_has_its_connections_reset(tmp_path, real_stays):
    port, properties, wire = behind_a_wire()
    with (
        Broker(tmp_path / "kafka", port, properties=properties) as broker,
        Rig(tmp_path, fresh_cluster(broker.address), real_stays) as rig,
    ):
        async with wire:
            near, far = rig.start(), rig.start(cluster=replace(rig.cluster, servers=wire.address))
            await asyncio.gather(rig.gateway.ready(), near.ready(), far.ready())
            async with rig.sending(0.6):
                wire.whole.clear()
            await rig.drained()
            assert not await is_ready(far)
            wire.whole.set()
            await rig.send(0.2, over_s=2)
            await eventually(lambda: is_ready(far))
            assert await near.stop() == 0
            for _ in range(10):
                async with rig.sending(0.015, over_s=0.3):
                    await wire.reset(rig.random)
            await rig.check()


async def test_one_broker_of_three_is_lost(tmp_path, real_stays):
    ports, controllers = ([free_port() for _ in range(3)] for _ in range(2))
    common = NO_FSYNC | {
        "controller.quorum.voters": ",".join(f"{node}@127.0.0.1:{port}" for node, port in enumerate(controllers)),
        "offsets.topic.replication.factor": "3",
        "transaction.state.log.replication.factor": "3",
    }
    with ExitStack() as stack:
        brokers = []
        for node, (port, controller) in enumerate(zip(ports, controllers, strict=True)):
            listeners = f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}"
            properties = common | {"node.id": str(node), "listeners": listeners}
            brokers.append(Broker(tmp_path / f"kafka{node}", port, properties=properties, cluster_id="three"))
            stack.callback(brokers[-1].kill)
        await asyncio.gather(*(asyncio.to_thread(broker.__enter__) for broker in brokers))
        cluster = fresh_cluster(",".join(broker.address for broker in brokers), partitions=3, replication=3)
        rig = stack.enter_context(Rig(tmp_path, cluster, real_stays))
        await asyncio.gather(rig.gateway.ready(), rig.start().ready())
        async with rig.sending(0.7):
            brokers[0].kill()
        await rig.check()
