"""Coverage-guided fuzzing of the decoder, the acknowledgements and the bed map. Not part of CI.

    uv run --with atheris python -m benchmarks.fuzz_decoder -max_total_time=300 -timeout=5 CORPUS_FOLDER SAMPLES_FOLDER

It stops at anything but a refusal, at a value that is not plausible, and at an event that `replay` would change.
"""

import sys

import atheris

with atheris.instrument_imports(include=["ardswatch"]):
    from ardswatch.processors.events import RETRACTED
    from ardswatch.processors.variables import VARIABLES
    from ardswatch.streams.formats.beds import BedMap
    from ardswatch.streams.formats.decoder import Decoder, Profiles, Refused, routing_key
    from ardswatch.streams.formats.hl7.ack import ack_code, header_fields, make_ack, read_ack
    from ardswatch.streams.formats.hl7.writer import encode
    from ardswatch.streams.formats.listing import lines_of
    from ardswatch.streams.formats.outcome import CAUSES

_PROFILE = {"time_zone": "Europe/London", "bed_lookup": True, "prefer_sub_ids": ["1.2"], "codes": {"BP": "85354-9"}}
_DECODERS = (Decoder(), Decoder(Profiles({"feed": _PROFILE})))
_BEDS = BedMap(kept=3)
_ARRIVAL_MS = 1_800_000_000_000


def check(raw: bytes) -> None:
    decoder, msh = _DECODERS[len(raw) % 3 > 0], header_fields(raw)
    code = ack_code(msh, decoder.hl7_profile(msh), "refused") or "AE"
    ack = read_ack(make_ack(msh, code, _ARRIVAL_MS, "malformed", "a|b"))
    assert ack and ack.code == code and ack.text == "a|b"
    try:
        decoded = decoder.decode(raw, _ARRIVAL_MS * (len(raw) % 2))
    except Refused:
        return
    routing_key(decoded).encode()
    _BEDS.apply(decoded)
    assert all(dropped.cause in CAUSES for dropped in decoded.dropped)
    for event in decoded.events:
        assert event.patient and list(lines_of(event)) is not None
        for _, variable, value, status, rank in event.readings:
            assert VARIABLES[variable].low <= value <= VARIABLES[variable].high or status == RETRACTED
            assert 0 <= rank <= 15
        (back,) = _DECODERS[0].decode(encode(event), 0).events
        assert (back.patient, back.authority, back.known_ms) == (event.patient, event.authority, event.known_ms)
        assert sorted(map(repr, back.readings)) == sorted(map(repr, event.readings)) and back.notices == event.notices


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
