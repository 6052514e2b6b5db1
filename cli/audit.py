from typing import TYPE_CHECKING, Any

import click

from ardswatch.cli._trail import for_each_record
from ardswatch.streams.roles.core import KAFKA_OPTIONS

if TYPE_CHECKING:
    from ardswatch.streams.web.audit import AuditRecord


@click.command(params=[*KAFKA_OPTIONS])
@click.option("--patient", help="Only what concerns the patient with this identifier.")
@click.option("--by", metavar="USER", help="Only what this user did.")
def command(patient: str | None, by: str | None, **kafka_options: Any) -> None:
    """Print who saw which patients and who did what, one JSON object a line, oldest first.

    Without --kafka, this reaches the embedded broker of the `serve` that is running on --data-dir.
    """
    import msgspec

    def show(record: "AuditRecord") -> None:
        patients = [each for each in record.patients if patient in (None, each.patient)]
        if patients and by in (None, record.user):
            click.echo(msgspec.json.encode(msgspec.structs.replace(record, patients=patients)))

    for_each_record(kafka_options, show)
