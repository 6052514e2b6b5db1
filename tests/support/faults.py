"""A gateway, workers and brokers as real processes, taking real stays over MLLP while things are done to them.

`uv run python tests/faults/kills.py` uses this for as many kills as it is asked for.
"""

import asyncio
import random
import socket
import struct
from contextlib import asynccontextmanager, suppress

from ardswatch.streams.kafka.broker import free_port
from support.kafka import NO_FSYNC, eventually, read_topic
from support.pipeline import assert_same_outcome, by_patient, in_time_order, published, scored
from support.service import Served, get

SENDERS = 4


class Rig:
    def __init__(self, folder, cluster, stays, seed=0):
        from ardswatch.streams.formats.hl7.writer import encode

        self.folder, self.cluster, self.stays = folder, cluster, stays
        self.random = random.Random(seed)
        lanes = {stay[0].patient: number % SENDERS for number, stay in enumerate(stays)}
        self.unsent = [(lanes[event.patient], encode(event)) for event in in_time_order(stays)]
        self.total = len(self.unsent)
        self.acknowledged, self.told_to_retry = set(), 0
        self.processes = []
        self.gateway = self.start("mllp")

    def start(self, role="decoder,agents", cluster=None):
        served = Served(self.folder / f"process{len(self.processes)}", "--role", role, cluster=cluster or self.cluster)
        self.processes.append(served)
        return served

    async def send(self, share=1.0, over_s=0):
        """Send the next share of the messages, as an integration engine does: each again until it is accepted."""
        count = round(self.total * share)
        some, self.unsent = self.unsent[:count], self.unsent[count:]
        lanes = [[raw for lane, raw in some if lane == number] for number in range(SENDERS)]
        await asyncio.gather(*(self._send_lane(raws, over_s / len(raws)) for raws in lanes if raws))

    async def _send_lane(self, raws, gap_s):
        from ardswatch.streams.mllp.client import MllpClient

        done = 0
        while done < len(raws):
            host, port = (await eventually(lambda: self.gateway.addresses, 300))["mllp"].split(":")
            with suppress(OSError):
                async with MllpClient(host, int(port)) as client:
                    while done < len(raws):
                        ack = await client.send(raws[done])
                        if ack.accepted:
                            self.acknowledged.add(raws[done])
                            done += 1
                        else:
                            assert ack.retry
                            self.told_to_retry += 1
                        await asyncio.sleep(gap_s if ack.accepted else 0.2)
            await asyncio.sleep(0.05)

    @asynccontextmanager
    async def sending(self, share, over_s=2):
        """Enters at a random moment of the sending, and leaves when all of the share has been accepted."""
        task = asyncio.create_task(self.send(share, over_s))
        try:
            await asyncio.sleep(self.random.uniform(0.1, 0.9) * over_s)
            yield
            await task
        finally:
            task.cancel()

    async def drained(self):
        from ardswatch.streams.agents.drain import drained
        from ardswatch.streams.kafka.producer import Producer

        async with Producer(self.cluster) as producer, asyncio.timeout(180):
            await drained(self.cluster, producer)

    async def check(self):
        """Send the rest. Then nothing that was acknowledged is missing, and the outcome is an undisturbed run's."""
        from ardswatch.streams.kafka.topics import DEAD_LETTERS, MESSAGES

        await self.send()
        await self.drained()
        assert {record.value for record in await read_topic(self.cluster, MESSAGES)} == self.acknowledged
        assert await read_topic(self.cluster, DEAD_LETTERS) == []
        actual, expected = await published(self.cluster), scored(self.stays)
        assert expected[1] and len(by_patient(expected[0])) == len(self.stays)
        assert_same_outcome(actual, expected)
        return actual, expected

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for served in self.processes:
            served.kill()


async def kill_and_restart(served):
    served.kill()
    served.start()
    await served.ready()


async def kill_and_restart_broker(broker):
    await asyncio.to_thread(broker.launch)  # which kills it first
    await asyncio.to_thread(broker.wait_until_ready)


async def is_ready(served):
    return (await get(served.addresses["http"], "/readyz")).status_code == 200


class Wire:
    """A TCP relay that can be cut. While it is, connections stay open and what was sent waits, as on a real network."""

    def __init__(self, port, target_port):
        self._port, self._target_port = port, target_port
        self.address = f"127.0.0.1:{port}"
        self.whole = asyncio.Event()
        self.whole.set()
        self._writers = []

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", self._port)
        return self

    async def __aexit__(self, *_):
        self.whole.set()
        self._server.close()

    async def reset(self, random):
        """Reset the connections in quick succession, as the death of the other end does."""
        writers, self._writers = self._writers, []
        for writer in random.sample(writers, len(writers)):
            if not writer.is_closing():
                no_linger = struct.pack("ii", 1, 0)
                writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
                writer.transport.abort()
                await asyncio.sleep(random.uniform(0, 0.002))

    async def _relay(self, reader, writer):
        self._writers.append(writer)
        with suppress(OSError, asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target_port)
            await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))
        writer.close()

    async def _copy(self, reader, writer):
        try:
            while data := await reader.read(1 << 16):
                await self.whole.wait()
                writer.write(data)
                await writer.drain()
        finally:
            writer.close()


def behind_a_wire():
    """A broker's port and properties, and a wire through which clients can reach it as well."""
    port, far_port, wire_port, controller = (free_port() for _ in range(4))
    properties = NO_FSYNC | {
        "listeners": f"PLAINTEXT://127.0.0.1:{port},FAR://127.0.0.1:{far_port},CONTROLLER://127.0.0.1:{controller}",
        "advertised.listeners": f"PLAINTEXT://127.0.0.1:{port},FAR://127.0.0.1:{wire_port}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,FAR:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "controller.quorum.voters": f"1@127.0.0.1:{controller}",
    }
    return port, properties, Wire(wire_port, far_port)
