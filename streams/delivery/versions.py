"""Tell a published record of a later release from a damaged one."""

import msgspec

from ardswatch.streams.kafka.packs import UnusableDataError


class _Versioned(msgspec.Struct):
    schema: int = 1


def refuse_if_newer(record: bytes | None) -> None:
    try:
        schema = msgspec.json.decode(record or b"", type=_Versioned).schema
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return
    if schema > 1:
        raise UnusableDataError(f"found a record of schema {schema}, from a newer ardswatch: upgrade this one")
