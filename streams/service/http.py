"""The process's one HTTP server. It has the probes and the metrics; services add their own routes."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest

from ardswatch.processors.errors import InputError
from ardswatch.streams.service.health import Health
from ardswatch.streams.service.settings import Settings
from ardswatch.streams.web.guard import Guard


def make_app(health: Mapping[str, Health], registry: CollectorRegistry) -> FastAPI:
    app = FastAPI(title="ardswatch", docs_url=None, redoc_url=None, openapi_url=None)

    def report(*, despite: str = "") -> JSONResponse:
        states = {name: service.state for name, service in health.items()}
        ok = all(state == "ok" for name, state in states.items() if health[name].essential and name != despite)
        return JSONResponse({"ok": ok, "services": states}, 200 if ok else 503)

    @app.get("/healthz")
    async def healthz() -> JSONResponse:
        return report(despite="kafka")

    @app.get("/readyz")
    async def readyz() -> JSONResponse:
        return report()

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return app


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the process stops its services in order, and this server last


@asynccontextmanager
async def serving(app: FastAPI, settings: Settings) -> AsyncIterator[str]:
    """Serve the app, and give its URL."""
    host = settings.http_host
    config = uvicorn.Config(
        Guard(app, settings),
        proxy_headers=False,  # the guard judges the real peer
        ws="none",
        log_config=None,
        access_log=False,  # paths name patients
        lifespan="off",
        server_header=False,
        timeout_graceful_shutdown=1,
        ssl_certfile=settings.http_cert,
        ssl_keyfile=settings.http_key,
    )
    try:
        config.load()
    except ssl.SSLError:
        raise InputError("--http-cert and --http-key must be a PEM certificate and its unencrypted key") from None
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, settings.http_port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on {host} port {settings.http_port}: {error.strerror}; change --http-port or --http-host"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = _Server(config)
    task = asyncio.create_task(server.serve([listener]))
    try:
        scheme = "https" if settings.http_cert else "http"
        yield f"{scheme}://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        await task
        listener.close()
