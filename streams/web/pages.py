"""The board's pages and their files, which hold no patient data."""

from collections.abc import Awaitable, Callable
from pathlib import Path

import msgspec
from fastapi import APIRouter, Request, Response

from ardswatch.streams.web import api, openapi

_STATIC = Path(__file__).parent / "static"
_PAGES = {"board.html": "/", "patient.html": "/patient"}
# Not from `mimetypes`, which on some systems calls a script text/plain.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def pages_router() -> APIRouter:
    router = APIRouter()
    for file in _STATIC.iterdir():
        serve = _constant(file.read_bytes(), _TYPES.get(file.suffix, "text/plain"))
        router.add_route(_PAGES.get(file.name, f"/static/{file.name}"), serve, ["GET"])
    document = msgspec.json.encode(openapi.document(api.router.routes))
    router.add_route("/openapi.json", _constant(document, "application/json"), ["GET"])
    return router


def _constant(content: bytes, media_type: str) -> Callable[[Request], Awaitable[Response]]:
    async def serve(_: Request) -> Response:
        return Response(content, media_type=media_type)

    return serve
