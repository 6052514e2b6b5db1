"""`ardswatch demo`"""

import sys
from pathlib import Path
from typing import Any

import click

from ardswatch.cli._engine import takes_engine
from ardswatch.streams.roles import declared

_MOST_FILMS = 50
_OF_SERVE = ("triton", "maven_repository")


@click.command(params=[option for option in declared("OPTIONS") if option.name in _OF_SERVE])
@click.option("--exit-when-done", is_flag=True, help="Stop after the summary, and leave no board running.")
@click.option(
    "--speed",
    type=click.FloatRange(0),
    help="Times real time; 0 is as fast as it goes.  [default: 7200, or 0 with --exit-when-done]",
)
@click.option(
    "--films",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help=f"A folder of up to {_MOST_FILMS} chest films, each for a staged patient.",
)
@click.option("--browser/--no-browser", default=True, help="Open the ward board, when run from a terminal.")
@click.option("--http-port", type=click.IntRange(0, 65535), default=0, help="Of the ward board; 0 is any free port.")
@click.option("--mllp-port", type=click.IntRange(0, 65535), default=0)
@click.option("--dicom-port", type=click.IntRange(0, 65535), default=0)
@takes_engine
def command(exit_when_done: bool, speed: float | None, films: Path | None, browser: bool, **options: Any) -> None:
    """Run everything on this machine, and replay real ICU stays through it.

    The first run downloads the Kafka broker's jars. Nothing else is kept afterwards.
    """
    from tempfile import TemporaryDirectory

    from ardswatch.streams.demo.run import run_demo
    from ardswatch.streams.demo.staged import FEEDS
    from ardswatch.streams.service import logs, loop
    from ardswatch.streams.service.settings import make_settings

    paths = sorted(path for path in films.rglob("[!.]*") if path.is_file()) if films else []
    if films and not 0 < len(paths) <= _MOST_FILMS:
        raise click.BadParameter(
            f"it holds {len(paths):,} files, and must hold 1 to {_MOST_FILMS}", param_hint="--films"
        )
    if speed is None:
        speed = 0 if exit_when_done else 7200
    logs.configure("error")
    with TemporaryDirectory(prefix="ardswatch-demo-") as folder:
        settings = make_settings(any_ports=True, data_dir=Path(folder), feeds=FEEDS, **options)
        browse = browser and not exit_when_done and sys.stdout.isatty()
        loop.run_until_signal(run_demo(settings, paths, speed, exit_when_done, browse))
