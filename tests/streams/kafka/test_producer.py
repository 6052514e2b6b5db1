import asyncio
import socket

import pytest

from ardswatch.processors.errors import InputError
from ardswatch.streams.kafka.producer import FencedError, Producer
from ardswatch.streams.kafka.topics import EVENTS, MAX_RECORD_BYTES, MESSAGES
from ardswatch.streams.service import loop
from support.kafka import read_topic


async def test_records_keep_their_order_and_learn_their_offsets(cluster):
    values = [b"%d" % number * 400 for number in range(3000)]  # several batches
    async with Producer(cluster) as producer:
        offsets = await asyncio.gather(*(producer.send(MESSAGES, value, key=b"one") for value in values))
    assert offsets == list(range(3000))
    assert [record.value for record in await read_topic(cluster, MESSAGES)] == values


async def test_keys_go_where_other_clients_send_them(cluster):
    from kafka import KafkaProducer

    keys = [b"patient %d" % number for number in range(20)]
    other = KafkaProducer(bootstrap_servers=cluster.servers)
    theirs = [other.send(cluster.name(MESSAGES), b"", key).get(30).partition for key in keys]
    other.close()
    assert [cluster.partition_of(MESSAGES, key) for key in keys] == theirs


async def test_the_largest_record_is_written_and_a_larger_one_is_refused(cluster):
    async with Producer(cluster) as producer:
        await producer.send(MESSAGES, bytes(MAX_RECORD_BYTES))
        with pytest.raises(InputError, match="over the limit"):
            producer.send(MESSAGES, bytes(MAX_RECORD_BYTES + 1))
    assert [len(record.value) for record in await read_topic(cluster, MESSAGES)] == [MAX_RECORD_BYTES]


async def test_a_successor_fences_its_predecessor_for_good(cluster):
    async with Producer(cluster, fence=cluster.group("0")) as old:
        await old.send(EVENTS, b"old", partition=0)
        async with Producer(cluster, fence=cluster.group("0")) as new:
            await new.send(EVENTS, b"claim", partition=0)
            for _ in range(2):
                with pytest.raises(FencedError):
                    await old.send(EVENTS, b"late", partition=0)
            await new.send(EVENTS, b"new", partition=0)
    assert [record.value for record in await read_topic(cluster, EVENTS)] == [b"old", b"claim", b"new"]


def test_writes_go_on_whichever_turn_of_the_services_loop_finds_the_connection_lost(cluster, monkeypatch):
    async def write_after_losses():
        async with asyncio.timeout(30), Producer(cluster) as producer:
            client = (await producer.connect()).client
            for turns in range(8):
                await producer.send(EVENTS, b"%d" % turns, partition=0)
                for connection in client._conns.values():
                    with connection._writer.get_extra_info("socket").dup() as same:
                        same.shutdown(socket.SHUT_WR)
                    connection._writer.write(b"a broken pipe")
                for _ in range(turns):
                    await asyncio.sleep(0)
                await client.force_metadata_update()
            await producer.send(EVENTS, b"8", partition=0)

    monkeypatch.setattr(loop.signal, "signal", lambda *_: None)  # these would outlast the test
    monkeypatch.setattr(loop.gc, "set_threshold", lambda *_: None)
    assert loop.run_until_signal(write_after_losses())
    assert [int(record.value) for record in asyncio.run(read_topic(cluster, EVENTS))] == list(range(9))
