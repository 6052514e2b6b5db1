"""Where the film networks run, as the options choose."""

from pathlib import Path

from ardswatch.models.film.networks import InProcess, Runtime
from ardswatch.processors.errors import InputError


def chosen_runtime(
    *, triton: str | None, triton_deadline: float, triton_ca: Path | None, film_models: Path | None
) -> Runtime:
    if not triton:
        return InProcess(film_models)
    if film_models:
        raise InputError("--film-models has no effect with --triton: start Triton on that folder instead")
    from ardswatch.streams.imaging.triton import Triton  # gRPC takes a while to import

    return Triton(triton, deadline_s=triton_deadline, ca=triton_ca)
