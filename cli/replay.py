import copy
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

from ardswatch.cli._inputs import Inputs, takes_inputs
from ardswatch.streams.roles.core import FILE, KAFKA_OPTIONS

_DEFAULT_PORTS = {"mllp": 2575, "mllps": 2575, "kafka": 9092}
_OF_A_SERVER = ("kafka", "kafka_port", "data_dir")


def _destination(_: click.Context, __: click.Parameter, text: str) -> tuple[str, list[tuple[str, int]]]:
    scheme, _mark, rest = text.strip().partition("://")
    scheme = scheme.lower()
    try:
        urls = [urlsplit(f"//{server.strip()}") for server in rest.split(",")]
        servers = [(url.hostname or "", url.port or _DEFAULT_PORTS[scheme]) for url in urls]
        if all(url.hostname and url.path in ("", "/") for url in urls) and (scheme == "kafka" or len(urls) == 1):
            return scheme, servers
    except (KeyError, ValueError):
        pass
    raise click.BadParameter("give mllp://HOST:PORT, mllps://HOST:PORT or kafka://HOST:PORT")


@click.command(params=[copy.copy(option) for option in KAFKA_OPTIONS if option.name not in _OF_A_SERVER])
@takes_inputs
@click.option(
    "--to", required=True, metavar="URL", callback=_destination, help="mllp://, mllps:// or kafka://HOST:PORT."
)
@click.option("--speed", type=click.FloatRange(0), default=0, help="Times real time; 0 is as fast as they are taken.")
@click.option("--beds", type=click.IntRange(1), default=200, help="Stays under way at once.")
@click.option("--connections", type=click.IntRange(1, 1000), default=64, help="For MLLP.")
@click.option("--tls-ca", type=FILE, help="PEM certificates to trust for mllps, in place of the system's.")
@click.option("--tls-cert", type=FILE, help="PEM client certificate for mllps.")
@click.option("--tls-key", type=FILE, help="Its private key, unless that is in the same file.")
def command(
    inputs: Inputs,
    to: tuple[str, list[tuple[str, int]]],
    speed: float,
    beds: int,
    connections: int,
    tls_ca: Path | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    **kafka: Any,
) -> None:
    """Send stored stays as HL7, as an integration engine would.

    Values keep their recorded times, and the alerts that they raise are marked as replayed.
    """
    import asyncio
    import json
    from types import SimpleNamespace

    from tqdm import tqdm

    from ardswatch.streams.mllp.access import client_tls
    from ardswatch.streams.replay import interleave, replay, to_kafka, to_mllp

    scheme, servers = to
    if scheme != "mllps" and (tls_ca or tls_cert or tls_key):
        raise click.UsageError("--tls-ca, --tls-cert and --tls-key are for mllps://")
    if scheme == "kafka":
        from ardswatch.streams.kafka.cluster import Cluster

        addresses = ",".join(f"{f'[{host}]' if ':' in host else host}:{port}" for host, port in servers)
        destination = to_kafka(Cluster.from_settings(SimpleNamespace(**kafka), addresses))
    else:
        tls = client_tls(tls_ca, tls_cert, tls_key) if scheme == "mllps" else None
        destination = to_mllp(*servers[0], connections, tls)
    stays = inputs.read()

    async def send_all() -> int:
        async with destination as send:
            messages = tqdm(interleave(stays, beds), "Sending", unit=" messages", disable=None, leave=False)
            return await replay(messages, send, speed)

    click.echo(json.dumps({"stays": len(stays), "messages": asyncio.run(send_all())}))
