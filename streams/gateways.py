"""Run the MLLP and FHIR gateways as services."""

import asyncio
import hmac
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from fastapi import Request
from prometheus_client import Counter, Gauge

from ardswatch.processors.errors import InputError
from ardswatch.streams.fhir_http import fhir_router
from ardswatch.streams.formats.publishing import Publish
from ardswatch.streams.mllp.access import is_loopback, server_tls
from ardswatch.streams.mllp.server import MAX_CONNECTIONS, MllpServer
from ardswatch.streams.service.context import Context

_SHORTEST_TOKEN = 16
_SPARE_FILES = 512


async def run_mllp(context: Context) -> None:
    settings = context.settings
    if not settings.mllp_cert and (settings.mllp_key or settings.mllp_client_ca):
        raise InputError("--mllp-key and --mllp-client-ca need --mllp-cert")
    host, port = settings.mllp_host, settings.mllp_port
    server = MllpServer(
        context.decoder,
        _publisher(context),
        host,
        port,
        tls=server_tls(settings.mllp_cert, settings.mllp_key, settings.mllp_client_ca) if settings.mllp_cert else None,
        allow=settings.mllp_allow,
        observe=answer_counter(context, "mllp"),
        max_connections=_connection_limit(),
    )
    try:
        await server.start()
    except OSError as error:
        cause = error.strerror or type(error).__name__
        raise InputError(f"cannot listen on {host} port {port}: {cause}; change --mllp-port or --mllp-host") from None
    try:
        context.metrics.get(Gauge, "mllp_connections", "Open MLLP connections.").set_function(
            lambda: server.connections
        )
        context.addresses["mllp"] = f"{f'[{host}]' if ':' in host else host}:{server.port}"
        context.health.ready()
        await asyncio.Future()
    finally:
        await server.stop()


async def run_fhir(context: Context) -> None:
    token = context.settings.fhir_token
    if token is not None and len(token) < _SHORTEST_TOKEN:
        raise InputError(f"--fhir-token must have at least {_SHORTEST_TOKEN} characters")

    def admits(request: Request) -> bool:
        if token:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), token.encode())
        # The name is checked too, or a web page could reach loopback under a name of its own.
        return is_loopback(context.settings.http_host) and is_loopback(request.url.hostname or "")

    router = fhir_router(context.decoder, _publisher(context), admits, answer_counter(context, "fhir"))
    context.app.include_router(router)
    context.health.ready()


def _connection_limit() -> int:
    """Senders must never use up the file descriptors that Kafka's connections need."""
    if sys.platform == "win32":
        return MAX_CONNECTIONS
    import resource

    soft, hard = (limit if limit >= 0 else sys.maxsize for limit in resource.getrlimit(resource.RLIMIT_NOFILE))
    wanted = min(hard, max(soft, MAX_CONNECTIONS + _SPARE_FILES))
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        soft = wanted
    return min(MAX_CONNECTIONS, max(soft - _SPARE_FILES, soft // 2))


def _publisher(context: Context) -> Publish:
    return lambda key, raw, received_ms: context.accept(raw, key=key.encode(), received_ms=received_ms)


def answer_counter(context: Context, gateway: str) -> Callable[[str], None]:
    description = "Answers that a gateway gave, and connections that it turned away."
    counter = context.metrics.get(Counter, "gateway_answers_total", description, ["gateway", "outcome"])
    labelled = cache(lambda outcome: counter.labels(gateway, outcome))
    for outcome in ("accepted", "refused", "retry", "not_allowed"):
        labelled(outcome)
    return lambda outcome: labelled(outcome).inc()
