"""Messages in files, decoded one at a time, as a replayed feed."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, Final, NamedTuple

from ardswatch.processors.errors import InputError
from ardswatch.processors.events import Event
from ardswatch.streams.formats.beds import BedMap
from ardswatch.streams.formats.decoder import MAX_JSON_OBJECTS, Decoder, is_json, parse_json
from ardswatch.streams.formats.fhir.document import Directory
from ardswatch.streams.formats.hl7.syntax import BOM, MESSAGE_START, split_messages
from ardswatch.streams.formats.outcome import MAX_MESSAGE_BYTES, Decoded, Refused
from ardswatch.streams.formats.profiles import Profiles

MAX_DOCUMENT_BYTES: Final = 256 * 2**20
"""A JSON file that is one document, not one a line, is held whole."""

STANDARD_INPUT: Final = Path("-")
_CHUNK_BYTES = 2**20
_SUFFIXES = (".hl7", ".hl7v2", ".er7", ".json", ".ndjson", ".jsonl")
_STARTS = (b"MSH", b"FHS", b"BHS", b"{")
_PATIENT = re.compile(rb'"resourceType"\s*:\s*"Patient"')


class Outcome(NamedTuple):
    path: Path
    number: int  # of the message in its file, from 1
    result: Decoded | Refused

    @property
    def place(self) -> str:
        return f"{self.path}, message {self.number}"


def read_events(paths: Iterable[Path], profiles: Profiles, left_out: Counter[str]) -> Iterator[Event]:
    """The events of files and folders, in file order. What is dropped is counted by cause in `left_out`.

    A message with no patient is only counted, since an idle monitor sends many. Any other refusal is an error.
    """
    for outcome in decode_files(paths, Decoder(profiles)):
        if isinstance(outcome.result, Decoded):
            left_out.update(dropped.cause for dropped in outcome.result.dropped)
            yield from outcome.result.events
        elif outcome.result.cause == "no_patient":
            left_out["no_patient"] += 1
        else:
            raise InputError(f"{outcome.place}: {explain(outcome.result)}")


def explain(refused: Refused) -> str:
    return str(refused) + (", or give --timezone" if refused.cause == "no_time_zone" else "")


def decode_files(paths: Iterable[Path], decoder: Decoder) -> Iterator[Outcome]:
    """Files come in no order of time, so a first pass finds who the FHIR patients are, and who lay in which bed."""
    files = [file for path in paths for file in _files_in(path)]
    directory: Directory = {}
    beds = BedMap(kept=sys.maxsize)
    stored = [file for file in files if file.is_file() and file != STANDARD_INPUT]  # a pipe can be read only once
    _list_patients(stored, decoder, directory)
    if decoder.profiles.looks_up_beds:
        for outcome in _decode(stored, decoder, directory):
            if isinstance(outcome.result, Decoded):
                outcome.result.at_beds = ()
                beds.apply(outcome.result)
    for outcome in _decode(files, decoder, directory):
        if decoder.profiles.looks_up_beds and isinstance(outcome.result, Decoded):
            beds.apply(outcome.result)
        yield outcome


def _list_patients(files: Sequence[Path], decoder: Decoder, directory: Directory) -> None:
    for path in files:
        with path.open("rb") as file:
            for raw in _json_documents(head, file) if is_json(head := file.read(4096)) else ():
                with suppress(Refused):
                    for fields in _objects(raw) if _PATIENT.search(raw) else ():
                        decoder.fhir.list_patients(fields, directory)


def _decode(files: Sequence[Path], decoder: Decoder, directory: Directory) -> Iterator[Outcome]:
    for path in files:
        with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
            head, number = file.read(4096), 0
            in_json = is_json(head)
            for number, raw in enumerate(_json_documents(head, file) if in_json else _hl7_messages(head, file), 1):
                try:
                    decoded = decoder.decode_objects(_objects(raw), 0, directory) if in_json else decoder.decode(raw, 0)
                    yield Outcome(path, number, decoded)
                except Refused as refused:
                    yield Outcome(path, number, refused)
            if not number and not MESSAGE_START.search(head.replace(b"BHS", b"MSH").replace(b"FHS", b"MSH")):
                yield Outcome(path, 1, Refused("no_header", "the file is empty"))


def _objects(raw: bytes) -> list[dict[str, Any]]:
    if len(raw) > MAX_DOCUMENT_BYTES:
        raise Refused("too_large", f"or {MAX_DOCUMENT_BYTES // 2**20} MiB in a JSON file: write one resource a line")
    return parse_json(raw, MAX_JSON_OBJECTS * MAX_DOCUMENT_BYTES // MAX_MESSAGE_BYTES)


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir() or path == STANDARD_INPUT:
        return [path]
    visible = (file for file in path.rglob("*") if not any(part[0] == "." for part in file.relative_to(path).parts))
    if not (files := sorted(file for file in visible if file.is_file() and _holds_messages(file))):
        raise InputError(f"{path} holds no HL7 or FHIR files")
    return files


def _holds_messages(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() in _SUFFIXES or file.read(64).lstrip(BOM + b"\x0b \t\r\n").startswith(_STARTS)


def _hl7_messages(head: bytes, file: BinaryIO) -> Iterator[bytes]:
    held, is_skipping = b"", False
    for chunk in chain([head], iter(lambda: file.read(_CHUNK_BYTES), b"")):
        held += chunk
        if is_skipping:
            start = MESSAGE_START.search(held, 1)
            held, is_skipping = held[start.start() if start else -8 :], not start
        cut = 0
        for found in MESSAGE_START.finditer(held, max(1, len(held) - len(chunk) - 8)):
            cut = found.start()
        yield from split_messages(held[:cut])
        held = held[cut:]
        if len(held) > MAX_MESSAGE_BYTES + _CHUNK_BYTES:
            yield held
            held, is_skipping = held[-8:], True
    if not is_skipping:
        yield from split_messages(held)


def _json_documents(head: bytes, file: BinaryIO) -> Iterator[bytes]:
    """Line by line if the first line is a whole object, so that one bad line costs only itself."""
    lines = (head + file.readline(MAX_DOCUMENT_BYTES)).removeprefix(BOM).lstrip().splitlines(keepends=True)
    if lines[0].rstrip().endswith(b"}") and lines[0].count(b"{") == lines[0].count(b"}"):
        yield from filter(bytes.strip, chain(lines, iter(lambda: file.readline(MAX_DOCUMENT_BYTES + 1), b"")))
    else:
        yield b"".join(lines) + file.read(MAX_DOCUMENT_BYTES)
