"""The `ardswatch` program. Each module of this package that defines `command` is one of its commands."""

import functools
import importlib
import pkgutil
import sys

import click

from ardswatch.cli._settings import make_configurable
from ardswatch.processors.errors import InputError


def _commands(package: str, group: click.Group) -> click.Group:
    for found in pkgutil.iter_modules(importlib.import_module(package).__path__):
        if found.name.startswith("_") or found.name == "main":
            continue
        module = importlib.import_module(f"{package}.{found.name}")
        name = found.name.replace("_", "-")
        if hasattr(module, "command"):
            group.add_command(make_configurable(module.command), name)
        elif found.ispkg:
            group.add_command(_commands(module.__name__, click.Group(name, help=module.__doc__)))
    return group


@functools.cache
def build() -> click.Group:
    program = click.Group(
        "ardswatch",
        help="Streaming early warning for ARDS. Research software, not a cleared medical device.",
        context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110},
    )
    click.version_option(package_name="ardswatch")(program)
    return _commands("ardswatch.cli", program)


def main() -> None:
    try:
        build()()
    except InputError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}")
