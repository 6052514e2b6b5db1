import asyncio
import shutil
import signal

from support.faults import Rig, is_ready, kill_and_restart
from support.kafka import eventually, fresh_cluster
from support.service import metric


async def holds_patients(served):
    return await is_ready(served) and await metric(served.addresses["http"], "ardswatch_patients")


async def test_kills_of_the_gateway_and_of_a_worker_whose_disk_is_wiped(tmp_path, cluster, real_stays):
    with Rig(tmp_path, cluster, real_stays) as rig:
        worker = rig.start()
        await asyncio.gather(rig.gateway.ready(), worker.ready())
        await rig.send(0.2)
        await rig.drained()  # so that there is state to recover
        async with rig.sending(0.3):
            worker.kill()
            shutil.rmtree(worker.data_dir)
            worker.start()
        async with rig.sending(0.3):
            await kill_and_restart(rig.gateway)
        await rig.check()


async def test_workers_join_leave_and_freeze_past_their_session(tmp_path, broker, real_stays):
    with Rig(tmp_path, fresh_cluster(broker.address, partitions=3), real_stays) as rig:
        first = rig.start()
        await asyncio.gather(rig.gateway.ready(), first.ready())
        async with rig.sending(0.3, over_s=6):
            second, third = await asyncio.gather(rig.start().ready(), rig.start().ready())
        await eventually(lambda: holds_patients(third))
        async with rig.sending(0.2):
            assert await third.stop() == 0

        await eventually(lambda: holds_patients(first))
        async with rig.sending(0.3):
            first.process.send_signal(signal.SIGSTOP)
        await rig.drained()  # by the second alone
        first.process.send_signal(signal.SIGCONT)  # with work in hand and state that is out of date
        await rig.send(0.1, over_s=2)
        await eventually(lambda: holds_patients(first))

        # What the frozen worker may have written would show when the state is next recovered.
        assert await second.stop() == 0
        await rig.check()
