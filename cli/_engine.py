"""The options that configure the engine, for every command that runs it."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click


class Share(click.FloatRange):
    """A share of patient-hours, as a fraction or with a percent sign."""

    name = "share"

    def __init__(self) -> None:
        super().__init__(0.005, 0.5)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        text = str(value).strip().replace(",", ".")
        number = click.FLOAT.convert(text.removesuffix("%"), param, ctx)
        if number != number:
            self.fail("is not a number", param, ctx)
        return super().convert(number / 100 if text.endswith("%") else number, param, ctx)


MODEL = click.option(
    "--model",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A model bundle to use in place of the shipped one.",
)
_OPTIONS = (
    MODEL,
    click.option(
        "--operating-point",
        type=click.Choice(["sensitive", "balanced", "specific"], case_sensitive=False),
        help="How readily to warn: for about 20%, 11% or 5% of patient-hours.  [default: the bundle's]",
    ),
    click.option("--alert-budget", type=Share(), help="Or the share of patient-hours to warn for, as 0.15 or 15%."),
    click.option(
        "--detector",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="A detector from `train detector`, to raise `ards` alerts beside the criteria.",
    ),
    click.option(
        "--definition",
        type=click.Choice(["berlin", "global", "global-resource-limited"], case_sensitive=False),
        default="berlin",
        help="The definition of ARDS.",
    ),
    click.option(
        "--altitude-m", type=click.FloatRange(-500, 6000), default=0, help="Ratios are corrected above 1,000 m."
    ),
    click.option(
        "--stale-after-hours",
        type=click.FloatRange(0, 24, min_open=True),
        default=3,
        help="A live patient whose bedside is silent this long is stale, and gets no forecast.",
    ),
    click.option(
        "--expire-after-hours",
        type=click.FloatRange(0, 96, min_open=True),
        default=48,
        help="The service forgets a patient after this long a silence.",
    ),
)


def takes_engine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options to a command, and pass it an `engine` in their place."""

    @functools.wraps(function)
    def with_engine(
        *,
        model: Path | None,
        operating_point: str | None,
        alert_budget: float | None,
        detector: Path | None,
        definition: Any,
        altitude_m: float,
        stale_after_hours: float,
        expire_after_hours: float,
        **others: Any,
    ) -> Any:
        from ardswatch.models.bundle import SHIPPED
        from ardswatch.models.engine import Engine
        from ardswatch.processors.rules import Rules
        from ardswatch.processors.times import HOUR_MS

        rules = Rules(
            definition,
            altitude_m,
            stale_after_ms=round(stale_after_hours * HOUR_MS),
            expire_after_ms=round(expire_after_hours * HOUR_MS),
        )
        return function(
            engine=Engine(rules, model or SHIPPED, _load_detector(detector) if detector else None), **others
        )

    for option in reversed(_OPTIONS):
        with_engine = option(with_engine)
    return with_engine


def _load_detector(folder: Path) -> Any:
    from ardswatch.models.detector import load_detector

    return load_detector(folder)
