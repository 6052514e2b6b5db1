from typing import TYPE_CHECKING, Any

import click

from ardswatch.cli._engine import takes_engine
from ardswatch.cli._settings import feed_tables
from ardswatch.streams.roles import declared

if TYPE_CHECKING:
    from ardswatch.streams.service.settings import Settings


@click.command(params=declared("OPTIONS"))
@takes_engine
def command(**options: Any) -> None:
    """Run the service: gateways, agents and the ward board.

    Once it is ready it prints its addresses as one line of JSON. SIGTERM or Ctrl-C stops it cleanly.
    """
    import os

    from ardswatch.streams.service import logs, loop
    from ardswatch.streams.service.settings import Settings

    os.umask(0o077)
    logs.configure(options["log_level"])
    loop.run_until_signal(_serve(Settings(**options, feeds=feed_tables())))


async def _serve(settings: "Settings") -> None:
    import asyncio
    import gc
    import json

    from ardswatch.streams.service.process import running

    async with running(settings) as process:
        gc.freeze()  # libraries and models stay for good, so no collection need visit them
        print(json.dumps(process.context.addresses), flush=True)
        await process.until(asyncio.Event().wait())
