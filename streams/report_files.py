"""A radiology report in a file of its own."""

from typing import IO

from ardswatch.processors.errors import InputError
from ardswatch.processors.reports import LONGEST_REPORT_CHARACTERS


def report_text(file: IO[bytes]) -> str:
    # Every word that matters is ASCII, so a stray byte of another encoding changes no verdict.
    text = file.read(4 * LONGEST_REPORT_CHARACTERS + 4).decode("utf-8-sig", "replace")
    if "\0" in text or text.startswith(("%PDF", "{\\rtf")):
        raise InputError("the file is not plain text: save the report as text in UTF-8")
    if not text.strip():
        raise InputError("the file is empty")
    return text
