import json
import sys
from typing import IO

import click

from ardswatch.processors.errors import InputError


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(allow_dash=True))
def command(files: tuple[str, ...]) -> None:
    """Decide whether radiology reports describe opacities in both lungs.

    Each FILE is one report as plain text, or - for standard input. Prints one JSON object a line.
    """
    refused = False
    for name in files:
        try:
            with click.open_file(name, "rb") as file:
                line = _read(file)
        except (InputError, OSError) as error:
            line, refused = {"refused": error.strerror or "" if isinstance(error, OSError) else str(error)}, True
        click.echo(json.dumps({"file": name, **line}))
    if refused:
        sys.exit(1)


def _read(file: IO[bytes]) -> dict[str, str]:
    from ardswatch.processors.reports import LONGEST_REPORT_CHARACTERS, read_report

    # Every word that matters is ASCII, so a stray byte of another encoding changes no verdict.
    text = file.read(4 * LONGEST_REPORT_CHARACTERS + 4).decode("utf-8-sig", "replace")
    if "\0" in text or text.startswith(("%PDF", "{\\rtf")):
        raise InputError("the file is not plain text: save the report as text in UTF-8")
    if not text.strip():
        raise InputError("the file is empty")
    report = read_report(text)
    return {"bilateral": report.bilateral, "evidence": report.evidence, "cardiac_hint": report.cardiac_hint}
