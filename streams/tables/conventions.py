"""What the user says about how their files are written, for the cases in which the files do not show it."""

from typing import Literal, NamedTuple


class Conventions(NamedTuple):
    timezone: str | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal["point", "comma"] | None = None
    clock_change: Literal["before", "after"] | None = None


UNSTATED = Conventions()
