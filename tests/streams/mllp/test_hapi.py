from ardswatch.processors.events import Event, Location
from ardswatch.processors.variables import VARIABLES
from ardswatch.streams.formats.decoder import Decoder
from ardswatch.streams.formats.hl7.writer import encode
from ardswatch.streams.mllp.client import MllpClient
from support.messages import SENT_MS, adt, message, obx, oru

PULSE = obx("8867-4", "88")


async def test_hapi_sends_and_accepts_every_kind_of_answer(store, hapi_send):
    nameless = message("PID|1", "OBR|1", PULSE)
    exchanges = [
        (oru(PULSE), "ACK AA null"),
        (oru(PULSE, tail="|||AL|NE"), "ACK CA null"),
        (adt("A01").replace(b"|2.5.1", b"|2.3"), "ACK AA null"),
        (oru(PULSE).translate(bytes.maketrans(b"|^~\\&", b"!@*?$")), "ACK AA null"),
        (nameless, "ACK AE 101"),
        (nameless.replace(b"|2.5.1", b"|2.4"), "ACK AE null"),
    ]
    async with store.mllp() as server:
        assert await hapi_send(server.port, [sent for sent, _ in exchanges]) == [answer for _, answer in exchanges]
        store.is_down = True
        assert await hapi_send(server.port, [oru(PULSE)]) == ["ACK AR 207"]
    assert [key for key, _ in store.records] == ["4:LARK:P1"] * 4 + [""] * 2


async def test_what_replay_sends_is_valid_and_survives_an_engine(hapi_receiver):
    readings = [
        (SENT_MS - 250, one.id, float(one.high), 1, 3) for one in VARIABLES if one.name[:3] not in ("adm", "dis")
    ]
    event = Event("A&B", "LARK", SENT_MS, readings, (Location(SENT_MS, "MICU", "4^B"),), replay=True)
    async with MllpClient("127.0.0.1", hapi_receiver.port) as client:
        assert (await client.send(encode(event))).accepted
    assert Decoder().decode((await hapi_receiver.take()).encode(), 0).events == [event]
