"""What `serve` can run. Each module here may define `OPTIONS`, `TOPICS` and `SERVICES`, and is found by itself.

`ardswatch --help` imports these modules, so they import nothing heavy: a service names its code in a string.
"""

import importlib
import pkgutil
from typing import Any, NamedTuple

GATEWAY, WORKER, WEB = "gateway", "worker", "web"
ROLES = (GATEWAY, WORKER, WEB)
"""In the order of the data's flow, which is also the order in which they stop."""


class Service(NamedTuple):
    """`--role` takes either a service's name or its role."""

    name: str
    role: str
    run: str  # "module:function" of an `async def function(context: Context) -> None` that runs until it is cancelled
    essential: bool = True  # if not, its trouble shows in metrics and in the health report but fails no probe
    prepare: str = ""  # "module:function" that is given the settings once, in a thread, while Kafka starts


def declared(name: str) -> list[Any]:
    """The `OPTIONS` (click options), `TOPICS` or `SERVICES` of all the modules."""
    modules = sorted((found.name for found in pkgutil.iter_modules(__path__)), key=lambda module: module != "core")
    return [item for module in modules for item in getattr(importlib.import_module(f"{__name__}.{module}"), name, ())]
