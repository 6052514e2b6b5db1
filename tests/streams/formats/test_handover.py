from ardswatch.streams.formats.decoder import Decoder, Profiles
from ardswatch.streams.formats.handover import LARGEST_KEPT_BYTES, MOST_KEPT, HandingDecoder
from support.messages import obx, oru

RAW, NOW_MS = oru(obx("8867-4", "88")), 1_800_000_000_000


def with_a_taker():
    decoder = HandingDecoder(Profiles())
    assert decoder.take(RAW, NOW_MS) == Decoder().decode(RAW, NOW_MS)
    return decoder


def test_a_result_is_handed_over_once_and_only_for_the_same_arrival():
    decoder = with_a_taker()
    decoded = decoder.decode(RAW, NOW_MS)
    assert decoder.take(RAW, NOW_MS + 1).events[0].received_ms == NOW_MS + 1
    assert decoder.take(RAW, NOW_MS) is decoded
    decoded.events.clear()
    assert decoder.take(RAW, NOW_MS) == Decoder().decode(RAW, NOW_MS)


def test_nothing_is_kept_without_a_taker_nor_beyond_the_limits():
    alone, decoder = HandingDecoder(Profiles()), with_a_taker()
    assert alone.decode(RAW, NOW_MS) is not alone.take(RAW, NOW_MS)
    large = RAW + b"\rNTE|1||" + b"x" * LARGEST_KEPT_BYTES
    assert decoder.decode(large, NOW_MS) is not decoder.take(large, NOW_MS)
    first, *_ = (decoder.decode(RAW, NOW_MS + number) for number in range(MOST_KEPT + 1))
    assert decoder.take(RAW, NOW_MS) is not first
