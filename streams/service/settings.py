"""A process's settings are the options of `serve`, under their Python names, with `feeds` and `engine`."""

from pathlib import Path
from types import SimpleNamespace as Settings
from typing import Any

import click
import platformdirs

from ardswatch.processors.errors import InputError
from ardswatch.streams.roles import ROLES, Service, declared

__all__ = ["Settings", "chosen_services", "data_folder", "make_settings"]


def make_settings(*, any_ports: bool = False, **values: Any) -> Settings:
    """The defaults of `serve`, changed by `values`. With `any_ports`, every listener takes a free port."""
    command = click.Command("serve", params=declared("OPTIONS"))
    defaults: dict[str, Any] = command.make_context("serve", []).params | {"feeds": {}, "engine": None}
    if unknown := values.keys() - defaults.keys():
        raise TypeError(f"unknown settings: {sorted(unknown)}")
    ports = {name: 0 for name in defaults if any_ports and name.endswith("_port")}
    return Settings(**defaults | ports | values)


def data_folder(settings: Settings) -> Path:
    return Path(settings.data_dir or platformdirs.user_data_path("ardswatch"))


def chosen_services(settings: Settings) -> list[Service]:
    """The services that `--role` names, in the order of the data's flow."""
    services: list[Service] = sorted(declared("SERVICES"), key=lambda service: ROLES.index(service.role))
    wanted = {name.strip().lower() for role in settings.role for name in role.split(",")} or {"all"}
    known = ["all", *ROLES, *(service.name for service in services)]
    if unknown := wanted.difference(known):
        raise InputError(f"unknown role {min(unknown)!r}; choose from {', '.join(dict.fromkeys(known))}")
    return [service for service in services if wanted & {"all", service.name, service.role}]
