from pathlib import Path
from typing import Any

import click

from ardswatch.cli._trail import for_each_record
from ardswatch.streams.roles.core import KAFKA_OPTIONS


@click.command(params=[*KAFKA_OPTIONS])
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="The CSV file. [default: stdout]")
def command(out: Path | None, **kafka_options: Any) -> None:
    """Export clinicians' verdicts from the board as a labels file for `train detector`.

    Without --kafka, this reaches the embedded broker of the `serve` that is running on --data-dir.
    """
    from ardswatch.streams.web.audit import AuditRecord
    from ardswatch.streams.web.labels import as_csv, labels_of

    actions: list[AuditRecord] = []
    for_each_record(kafka_options, lambda record: actions.extend([record] if record.action else []))
    labels = labels_of(actions)
    if out:
        out.touch(0o600)
        out.write_bytes(as_csv(labels))
    else:
        click.echo(as_csv(labels), nl=False)
    click.echo(f"{len(labels)} patients have a verdict, {sum(label.ards for label in labels)} with ARDS", err=True)
