"""Readers of stored stays: event tables, CLIF folders, the PhysioNet challenges, and HL7 or FHIR files."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from tqdm import tqdm

from ardswatch.processors.errors import InputError
from ardswatch.processors.stays import Stays
from ardswatch.streams.formats.files import read_events
from ardswatch.streams.tables.challenges import is_archive, is_challenge_record, read_challenge_files
from ardswatch.streams.tables.clif import ClifFolder, clif_table_name
from ardswatch.streams.tables.collector import Collector
from ardswatch.streams.tables.conventions import UNSTATED, Conventions, named_zone
from ardswatch.streams.tables.event_tables import read_event_table

_TABLE_SUFFIXES = (".parquet", ".csv", ".tsv", ".csv.gz", ".tsv.gz")
_MESSAGE_SUFFIXES = (".hl7", ".hl7v2", ".er7", ".json", ".ndjson", ".jsonl")
_MESSAGE_STARTS = (b"MSH", b"FHS", b"BHS", b"{", b"[")


def read_stays(*paths: Path | str, conventions: Conventions = UNSTATED) -> Stays:
    """Read files and folders of any of the formats together. Whatever is left out is counted on stderr."""
    if conventions.timezone:
        named_zone(conventions.timezone)
    with tqdm(desc="Reading", unit=" values", unit_scale=True, disable=None, delay=1, leave=False) as progress:
        collector = Collector(progress)
        files = _files_by_format(map(Path, paths), collector)
        for path in files["table"]:
            read_event_table(path, conventions, collector)
        for folder in dict.fromkeys(path.parent for path in files["clif"]):
            ClifFolder([path for path in files["clif"] if path.parent == folder], conventions, collector).read()
        read_challenge_files(files["challenge"], collector)
        if files["message"]:
            _read_messages(files["message"], conventions, collector)
    for note in collector.notes():
        print(note, file=sys.stderr)
    stays = collector.builder.build()
    if not stays:
        raise InputError(f"{', '.join(map(str, paths))}: no stays found")
    return stays


def _read_messages(paths: list[Path], conventions: Conventions, collector: Collector) -> None:
    left_out: Counter[str] = Counter()
    collector.add_events(read_events(paths, conventions.profiles(), left_out))
    for cause, count in left_out.items():
        collector.leave_out("from messages", cause, count)


def _files_by_format(paths: Iterable[Path], collector: Collector) -> dict[str, list[Path]]:
    files: dict[str, list[Path]] = defaultdict(list)
    for path in dict.fromkeys(paths):
        if path.exists() and not path.is_file() and not path.is_dir():
            raise InputError(f"{path} is a pipe or a device, and INPUT is read more than once: save it to a file")
        if not path.is_dir():
            found = _format(path) or "table"
            if found == "clif":
                raise InputError(f"{path} is one table of a CLIF folder: give the folder")
            files[found].append(path)
            continue
        inside = [file for file in path.rglob("*") if not any(part[0] == "." for part in file.parts[len(path.parts) :])]
        formats = {file: _format(file) for file in sorted(inside, key=str) if file.is_file()}
        clif_folders = {file.parent for file, found in formats.items() if found == "clif"}
        for file, found_inside in formats.items():
            if found_inside and (found_inside == "clif" or file.parent not in clif_folders):
                files[found_inside].append(file)
            else:
                collector.leave_out("files of other kinds", file.suffix.lower() or "no suffix", 1)
    return files


def _format(path: Path) -> str | None:
    with path.open("rb") as file:
        start = file.read(64)
    if is_challenge_record(start) or is_archive(path):
        return "challenge"
    if path.name.lower().endswith(_TABLE_SUFFIXES):
        return "clif" if clif_table_name(path) else "table"
    if path.suffix.lower() in _MESSAGE_SUFFIXES or start.lstrip(b"\xef\xbb\xbf\x0b \t\r\n").startswith(_MESSAGE_STARTS):
        return "message"
    return None
