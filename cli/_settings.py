"""Let every option come from a flag, an `ARDSWATCH_*` variable or a TOML file, in that order of precedence."""

import difflib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from ardswatch.processors.errors import InputError

_FEEDS = "feeds"


def make_configurable(command: click.Command) -> click.Command:
    command.params.append(
        click.Option(
            ["--config"],
            type=click.Path(exists=True, dir_okay=False, path_type=Path),
            is_eager=True,
            expose_value=False,
            callback=_load,
            help="TOML file of settings and feed profiles.",
        )
    )
    for name, option in _options(command):
        option.envvar = f"ARDSWATCH_{name.upper()}"
    return command


def feed_tables() -> dict[str, Any]:
    """The `[feeds.*]` tables of the running command's `--config` file."""
    tables: dict[str, Any] = click.get_current_context().meta.get(_FEEDS, {})
    return tables


def _options(command: click.Command) -> Iterator[tuple[str, click.Option]]:
    """Each option of a command and of its subcommands, under the name of its long flag."""
    for option in command.params:
        if isinstance(option, click.Option):
            yield max(option.opts, key=len).lstrip("-").replace("-", "_"), option
    for subcommand in getattr(command, "commands", {}).values():
        yield from _options(subcommand)


def _load(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    if path is None:
        return
    import tomllib

    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None
    settings = {key.lower().replace("-", "_"): value for key, value in document.items()}
    context.meta[_FEEDS] = settings.pop(_FEEDS, {})
    # One file serves all commands, so a key is wrong only if no command knows it.
    known = dict(_options(context.find_root().command))
    for key in sorted(settings.keys() - known.keys()):
        guesses = difflib.get_close_matches(key, known, n=1)
        raise InputError(f"{path}: unknown setting {key!r}" + (f"; did you mean {guesses[0]!r}?" if guesses else ""))
    context.default_map = {
        option.name: [settings[name]] if option.multiple and not isinstance(settings[name], list) else settings[name]
        for name, option in _options(context.command)
        if name in settings and option.name
    }
