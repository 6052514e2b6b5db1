"""`ardswatch promote`"""

import json
from pathlib import Path
from typing import Any

import click

from ardswatch.cli._engine import MODEL
from ardswatch.streams.roles.core import KAFKA_OPTIONS


@click.command(params=list(KAFKA_OPTIONS))
@MODEL
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="Folder for the new bundle. Without it, only look."
)
def command(model: Path | None, out: Path | None, **options: Any) -> None:
    """Show how the service's forecasts have turned out, and make its recalibration a new bundle.

    Give the --model that the service runs. Nothing changes until you restart it with the new one. Without --kafka,
    this reaches the embedded broker of the `serve` that is running on --data-dir.
    """
    import asyncio

    from ardswatch.models.bundle import SHIPPED, Bundle
    from ardswatch.models.learning.promotion import promote, summary_of
    from ardswatch.streams.learning import store
    from ardswatch.streams.roles.learning import LEARNER_STATE
    from ardswatch.streams.service import logs
    from ardswatch.streams.service.embedded import running_cluster
    from ardswatch.streams.service.settings import Settings

    if out and out.resolve() == (model or SHIPPED).resolve():
        raise click.UsageError("--out must be another folder than the running bundle's, so that you can go back")
    logs.configure("error")
    bundle, cluster = Bundle(model or SHIPPED), running_cluster(Settings(**options))
    cluster.find_topics([LEARNER_STATE])
    tally = store.tally_of(asyncio.run(store.load(cluster)), bundle.version)
    promoted = promote(bundle, tally, out).version if out else None
    click.echo(json.dumps({"model": bundle.version, **summary_of(tally), "promoted": promoted}))
    if out:
        click.echo(f"Wrote {promoted}. It applies once you restart the service with --model {out}", err=True)
