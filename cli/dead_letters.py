import functools
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

import click

from ardswatch.cli._settings import make_configurable
from ardswatch.processors.errors import InputError
from ardswatch.streams.roles.core import KAFKA_OPTIONS

if TYPE_CHECKING:
    from ardswatch.streams.kafka.cluster import Cluster
    from ardswatch.streams.kafka.dead_letters import DeadLetter

_RESEND_AT_ONCE = 500


@click.group()
def command() -> None:
    """List the messages that could not be used, and send them again once their feed's profile is fixed.

    Without --kafka, these reach the embedded broker of the `serve` that is running on --data-dir.
    """
    context = click.get_current_context()  # so that --config may come before the subcommand too
    context.default_map = dict.fromkeys(command.commands, context.default_map)


def _subcommand(name: str) -> Callable[[Callable[..., Awaitable[None]]], click.Command]:
    """A command whose coroutine is given the cluster in place of the options that say how to reach it."""

    def register(function: Callable[..., Awaitable[None]]) -> click.Command:
        @functools.wraps(function)
        def run(**options: Any) -> None:
            import asyncio

            from ardswatch.streams.kafka.topics import PIPELINE
            from ardswatch.streams.service import logs
            from ardswatch.streams.service.embedded import running_cluster
            from ardswatch.streams.service.settings import Settings

            logs.configure("error")
            cluster = running_cluster(
                Settings(**{each.name: options.pop(each.name) for each in KAFKA_OPTIONS if each.name})
            )
            cluster.find_topics(PIPELINE)
            asyncio.run(function(cluster, **options))  # type: ignore[arg-type]

        made = click.command(name)(run)
        made.params += KAFKA_OPTIONS
        command.add_command(make_configurable(made))
        return made

    return register


_by_feed = click.option("--feed", help="Only this feed's.")
_by_cause = click.option("--cause", help="Only those with this cause.")


def _matches(letter: "DeadLetter", feed: str | None, cause: str | None) -> bool:
    pairs = (feed, letter.feed), (cause, letter.cause)
    return all(wanted is None or wanted.casefold() == actual.casefold() for wanted, actual in pairs)


@_subcommand("list")
@_by_feed
@_by_cause
@click.option("--all", "everything", is_flag=True, help="Also those that have been sent again.")
async def _list(cluster: "Cluster", feed: str | None, cause: str | None, everything: bool) -> None:
    """Print one JSON object for each dead letter, oldest first, without its content."""
    import json
    from collections import Counter

    from ardswatch.processors.times import to_datetime
    from ardswatch.streams.formats.outcome import CAUSES
    from ardswatch.streams.kafka import dead_letters

    causes: Counter[str] = Counter()
    async for letter in dead_letters.read(cluster):
        if _matches(letter, feed, cause) and (everything or not letter.resent):
            causes[letter.cause] += 1
            fields = {name: getattr(letter, name) for name in ("feed", "cause", "detail", "source", "resent")}
            time = to_datetime(letter.time_ms).isoformat(timespec="milliseconds")
            print(json.dumps({"id": letter.id, "time": time, **fields, "bytes": len(letter.value)}))
    for name, count in causes.most_common():
        click.echo(f"{count:,} {name}" + (f": {CAUSES[name].meaning}" if name in CAUSES else ""), err=True)
    if not causes:
        click.echo("No dead letters.", err=True)


@_subcommand("show")
@click.argument("id_", metavar="ID", type=int)
async def _show(cluster: "Cluster", id_: int) -> None:
    """Write one dead letter's original bytes, which hold patient data, to stdout."""
    from ardswatch.streams.kafka import dead_letters

    found = [letter async for letter in dead_letters.read(cluster) if letter.id == id_]
    if not found:
        raise InputError(f"there is no dead letter {id_}")
    output = click.get_binary_stream("stdout")
    # A terminal would draw HL7's segments over each other, and obey a sender's control codes.
    lines = (line.decode(errors="replace") for line in found[0].value.splitlines())
    if output.isatty():
        click.echo("\n".join("".join(char if char.isprintable() else "�" for char in line) for line in lines))
    else:
        output.write(found[0].value)


@_subcommand("resend")
@click.argument("ids", metavar="[ID]...", type=int, nargs=-1)
@_by_feed
@_by_cause
async def _resend(cluster: "Cluster", ids: tuple[int, ...], feed: str | None, cause: str | None) -> None:
    """Send these dead letters again, or all that have not been. Any that fail again come back under new ids."""
    from ardswatch.streams.kafka import dead_letters
    from ardswatch.streams.kafka.producer import Producer

    count, unseen = 0, set(ids)
    batch: list[DeadLetter] = []
    async with Producer(cluster, timeout_s=30) as producer:
        async for letter in dead_letters.read(cluster):
            if (letter.id in unseen if ids else not letter.resent) and _matches(letter, feed, cause):
                unseen.discard(letter.id)
                batch.append(letter)
                count += 1
            if len(batch) == _RESEND_AT_ONCE:
                await dead_letters.resend(cluster, producer, batch)
                batch.clear()
        await dead_letters.resend(cluster, producer, batch)
    click.echo(f"Sent {count:,} again.", err=True)
    if unseen:
        raise InputError(f"there is no dead letter {min(unseen)}")
