from pathlib import Path

import click

from ardswatch.cli._settings import feed_tables


@click.command()
@click.argument(
    "paths", metavar="FILE...", nargs=-1, required=True, type=click.Path(exists=True, allow_dash=True, path_type=Path)
)
@click.option("--timezone", metavar="ZONE", help="Zone of times that name none, for feeds whose profile does not.")
@click.option("--summary", is_flag=True, help="Print what was taken and dropped, and a profile to start from.")
def command(paths: tuple[Path, ...], timezone: str | None, summary: bool) -> None:
    """Print the events in HL7 or FHIR files, one JSON object a line.

    A FILE may be a folder, or - for standard input. The exit status is 1 if any message is refused.
    """
    import sys
    from collections import Counter

    import msgspec

    from ardswatch.streams.formats.decoder import Decoder, Profiles, Refused
    from ardswatch.streams.formats.files import decode_files, explain
    from ardswatch.streams.formats.listing import Summary, lines_of

    decoder = Decoder(Profiles(feed_tables(), timezone or ""))
    findings, encoder = Summary(decoder), msgspec.json.Encoder()
    dropped: Counter[str] = Counter()
    refusals = 0
    for outcome in decode_files(paths, decoder):
        if summary:
            findings.add(outcome.result)
        if isinstance(outcome.result, Refused):
            refusals += 1
            if not summary:
                click.echo(f"{outcome.place} refused: {explain(outcome.result)}", err=True)
        elif not summary:
            dropped.update(one.cause for one in outcome.result.dropped)
            sys.stdout.buffer.write(encoder.encode_lines(line for e in outcome.result.events for line in lines_of(e)))
    sys.stdout.buffer.flush()
    if summary:
        click.echo(findings)
    elif dropped:
        counts = ", ".join(f"{count:,} {cause}" for cause, count in dropped.most_common())
        click.echo(f"Dropped: {counts}. --summary says more.", err=True)
    if refusals:
        sys.exit(1)
