"""`ardswatch report`"""

import json
import sys

import click

from ardswatch.processors.errors import InputError


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(allow_dash=True, readable=False))
def command(files: tuple[str, ...]) -> None:
    """Decide whether radiology reports describe opacities in both lungs.

    Each FILE is one report as plain text, or - for standard input. Prints one JSON object a line, and exits with 1 if
    a file was refused.
    """
    from ardswatch.processors.reports import read_report
    from ardswatch.streams.report_files import report_text

    refused = False
    for name in files:
        try:
            with click.open_file(name, "rb") as file:
                report = read_report(report_text(file))
            line = {"bilateral": report.bilateral, "evidence": report.evidence, "cardiac_hint": report.cardiac_hint}
        except (InputError, OSError) as error:
            line, refused = {"refused": str(error.strerror if isinstance(error, OSError) else error)}, True
        click.echo(json.dumps({"file": name, **line}))
    if refused:
        sys.exit(1)
