import asyncio
import logging
from contextlib import asynccontextmanager, suppress

import hl7
import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from ardswatch.processors.errors import InputError
from ardswatch.streams.formats.outcome import MAX_MESSAGE_BYTES
from ardswatch.streams.mllp.access import client_tls, server_tls
from ardswatch.streams.mllp.client import MllpClient
from ardswatch.streams.mllp.framing import Framer, frame
from support.kafka import eventually
from support.messages import adt, message, obx, oru

PULSE = obx("8867-4", "88")


@asynccontextmanager
async def connected(server):
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)

    async def answer():
        """MSA-1 and MSA-2, as another library reads them."""
        msa = hl7.parse((await reader.readuntil(b"\x1c\r"))[1:-2].decode()).segment("MSA")
        return str(msa[1]), str(msa[2])

    try:
        yield reader, writer, answer
    finally:
        writer.close()


async def is_closed(reader):
    with suppress(ConnectionError):
        return await reader.read() == b""
    return True


@given(st.lists(st.binary().map(lambda raw: raw.translate(None, b"\x0b\x1c"))), st.data())
def test_frames_are_found_however_the_stream_is_cut_and_padded(messages, data):
    padding = st.sampled_from([b"", b"\0\0", b"\r\n", b"\xef\xbb\xbf", b"\x1c\r", b"\x0babandoned"])
    stream = b"".join(data.draw(padding) + frame(one) for one in messages)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)))))
    framer = Framer()
    found = [
        one for start, end in zip([0, *cuts], [*cuts, None], strict=True) for one in framer.feed(stream[start:end])
    ]
    assert [one.content for one in found] == messages


async def test_split_joined_and_padded_frames_are_stored_and_answered_in_order(store):
    messages = [oru(PULSE, control=str(number)) for number in range(20)]
    async with store.mllp() as server, connected(server) as (_, writer, answer):
        for byte in b"\xef\xbb\xbf" + frame(messages[0]):
            writer.write(bytes([byte]))
            await asyncio.sleep(0)
        writer.write(b"\0\0\r\n".join(map(frame, messages[1:])))
        writer.write_eof()
        assert [await answer() for _ in messages] == [("AA", str(number)) for number in range(20)]
    assert store.records == [("4:LARK:P1", one) for one in messages]


async def test_nothing_is_acknowledged_before_it_is_durable_and_a_stop_waits_for_it(store):
    store.open.clear()
    async with store.mllp() as server, connected(server) as (reader, writer, answer):
        writer.write(frame(oru(PULSE)))
        answered = asyncio.create_task(answer())
        await eventually(lambda: store.attempts)
        stopping = asyncio.create_task(server.stop())
        assert not (await asyncio.wait([answered, stopping], timeout=0.05))[0]
        store.open.set()
        assert await answered == ("AA", "C1") and await is_closed(reader)


@pytest.mark.parametrize(
    ("wishes", "profile", "codes"),
    [
        ("", {}, "AA AE AR"),
        ("AL|NE", {}, "CA CR CE"),
        ("AL|AL", {}, "CA CR CE"),
        ("NE|AL", {}, "AA AE AR"),
        ("ER|AL", {}, "AA CR CE"),
        ("NE|NE", {"ack_mode": "original"}, "AA AE AR"),
        ("", {"ack_mode": "enhanced"}, "CA CR CE"),
        ("", {"ack_refused": "AR", "ack_retry": "AE"}, "AA AR AE"),
    ],
)
async def test_codes_for_accepted_refused_and_kafka_down(store, wishes, profile, codes):
    good, bad = oru(PULSE, tail=f"|||{wishes}"), message("PID|1", PULSE, tail=f"|||{wishes}")
    async with store.mllp({"feed": profile}) as server, MllpClient("127.0.0.1", server.port) as client:
        answers = [await client.send(good), await client.send(bad)]
        store.is_down = True
        answers.append(await client.send(good))
    assert " ".join(answer.code for answer in answers) == codes
    assert answers[1].text.startswith("no_patient") and store.outcomes == ["accepted", "refused", "retry"]
    assert [raw for _, raw in store.records] == [good, bad]  # the refused one, to become a dead letter


@pytest.mark.parametrize(("wishes", "profile", "answered"), [("NE|NE", {}, "last"), ("", {"ack_retry": "hold"}, "C1")])
async def test_a_sender_that_cannot_be_told_to_retry_is_held_until_kafka_is_back(store, wishes, profile, answered):
    store.is_down = True
    messages = [oru(PULSE, tail=f"|||{wishes}"), oru(PULSE, control="last")]
    async with store.mllp({"feed": profile}) as server, connected(server) as (_, writer, answer):
        writer.write(b"".join(map(frame, messages)))
        await eventually(lambda: store.attempts)
        store.is_down = False
        assert await answer() == ("AA", answered)
        await eventually(lambda: [raw for _, raw in store.records] == messages)


async def test_a_batch_is_stored_by_patient_and_answered_as_a_batch(store):
    batch = b"BHS|^~\\&\r%b%b%bBTS|3\r" % (oru(PULSE), message("PID|1", PULSE, control="C2"), adt("A01", "P2"))
    async with store.mllp() as server, connected(server) as (reader, writer, _):
        writer.write(frame(batch))
        answers = hl7.parse_batch((await reader.readuntil(b"\x1c\r"))[1:-2].decode())
    assert [one["MSA.F1"] for one in answers] == ["AA", "AE", "AA"]
    assert [key for key, _ in store.records] == ["4:LARK:P1", "", "4:LARK:P2"]


async def test_many_connections_are_served_at_once(store):
    store.open.clear()
    async with store.mllp() as server:
        clients = [MllpClient("127.0.0.1", server.port) for _ in range(200)]
        answers = asyncio.gather(*(client.send(oru(PULSE)) for client in clients))
        await eventually(lambda: store.attempts == server.connections == 200)
        store.open.set()
        assert all(answer.accepted for answer in await answers)
        for client in clients:
            client.close()


async def test_an_endless_message_is_refused_before_it_ends_and_the_connection_lives(store):
    async with store.mllp() as server, connected(server) as (_, writer, answer):
        writer.write(b"\x0b" + oru("NTE|" + "x" * MAX_MESSAGE_BYTES, control="big"))
        assert await answer() == ("AE", "big")
        writer.write(b"more\x1c\r" + frame(b"") + frame(b"PID|1") + frame(oru(PULSE)))
        assert [await answer() for _ in range(3)] == [("AE", ""), ("AE", ""), ("AA", "C1")]
    assert store.outcomes == ["too_large", "refused", "refused", "accepted"]


@pytest.mark.parametrize(
    ("options", "sent", "outcome"),
    [
        ({"max_connections": 1}, b"", "too_many_connections"),
        ({"max_held_bytes": 200_000}, b"\x0b" + b"x" * 1_000_000, "overloaded"),
        ({"stall_s": 0.05}, b"\x0bMSH|", "stalled"),
        ({}, oru(PULSE), "not_mllp"),
        ({}, b"POST / HTTP/1.1\r\n\r\n" + frame(oru(PULSE)), "not_mllp"),
    ],
    ids=range(5),
)
async def test_a_connection_past_a_limit_is_cut_and_others_go_on(store, options, sent, outcome):
    async with store.mllp(**options) as server, MllpClient("127.0.0.1", server.port) as client:
        await client.send(oru(PULSE))
        async with connected(server) as (reader, writer, _):
            writer.write(sent)
            assert await is_closed(reader)
        await client.send(oru(PULSE))
    assert store.outcomes == ["accepted", outcome, "accepted"]


async def test_off_loopback_a_guard_is_needed_and_the_allow_list_holds(store):
    with pytest.raises(InputError, match="client certificates or an allow-list"):
        store.mllp(host="0.0.0.0")
    async with store.mllp(allow=["10.0.0.0/8"]) as server, connected(server) as (reader, _, _):
        assert await is_closed(reader)
    async with store.mllp(allow=["10.0.0.0/8, 127.0.0.1"]) as server, MllpClient("127.0.0.1", server.port) as client:
        await client.send(oru(PULSE))
    assert store.outcomes == ["not_allowed", "accepted"]


async def test_tls_lets_in_only_the_clients_that_the_authority_signed(store, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    for name, issuer in (("server", authority), ("known", authority), ("stranger", trustme.CA())):
        issuer.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / name)
    with pytest.raises(InputError, match="allow-list"):
        store.mllp(host="0.0.0.0", tls=server_tls(tmp_path / "server"))

    async with store.mllp(tls=server_tls(tmp_path / "server", client_ca=ca)) as server:
        for tls in (None, client_tls(ca), client_tls(ca, tmp_path / "stranger")):
            with pytest.raises(OSError):
                await MllpClient("127.0.0.1", server.port, tls=tls, timeout_s=5).send(oru(PULSE))
        async with MllpClient("127.0.0.1", server.port, tls=client_tls(ca, tmp_path / "known")) as client:
            assert (await client.send(oru(PULSE))).accepted
    assert len(store.records) == 1 and store.outcomes == ["tls_failed"] * 3 + ["accepted"]


async def test_no_answer_or_log_holds_patient_data(store, caplog):
    caplog.set_level(logging.DEBUG)
    raw = message("PID|1||MARKER||MARKER", obx("8867-4", "88", time="202603100815"), sent="202603100815")
    async with store.mllp() as server, connected(server) as (reader, writer, _):
        writer.write(frame(raw))
        answer = (await reader.readuntil(b"\x1c\r")).decode()
    assert "no_time_zone" in answer and "MARKER" not in answer + caplog.text


async def test_the_client_passes_over_an_answer_to_another_message_and_reconnects():
    async def answer_twice_and_close(reader, writer):
        await reader.readuntil(b"\x1c\r")
        writer.write(frame(b"MSH|^~\\&|\rMSA|AA|earlier") + frame(b"MSH|^~\\&|\rMSA|AR|C1|busy"))
        writer.close()

    server = await asyncio.start_server(answer_twice_and_close, "127.0.0.1", 0)
    async with server, MllpClient(*server.sockets[0].getsockname()) as client:
        assert await client.send(oru(PULSE)) == ("AR", "C1", "busy")
        with pytest.raises(OSError):
            await client.send(oru(PULSE, control="C2"))
        assert (await client.send(oru(PULSE))).retry
