"""The API's OpenAPI document. FastAPI describes the parameters, and msgspec the bodies."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec
from fastapi import Response
from fastapi.openapi.utils import get_openapi
from starlette.routing import BaseRoute

_REFERENCE = "#/components/schemas/{name}"
_components: dict[str, Any] = {}


class Problem(msgspec.Struct):
    """Why a request was refused."""

    detail: Any


def _content(body: Any, media_type: str = "application/json") -> dict[str, Any]:
    if body is bytes:
        return {"content": {media_type: {}}}
    (schema,), components = msgspec.json.schema_components([body], ref_template=_REFERENCE)
    _components.update(components)
    return {"content": {media_type: {"schema": schema}}}


def gives(body: Any, status: int = 200, media_type: str = "application/json") -> dict[str, Any]:
    """Arguments of a route's decorator."""
    responses = {
        status: _content(body, media_type),
        "4XX": {"description": "Refused", **_content(Problem)},
        503: {"description": "Try again", **_content(Problem)},
    }
    return {"status_code": status, "response_class": Response, "responses": responses}


def takes(body: Any) -> dict[str, Any]:
    return {"openapi_extra": {"requestBody": {"required": True, **_content(body)}}}


def document(routes: Sequence[BaseRoute]) -> dict[str, Any]:
    about = "Patients, risks and alerts from an ARDS early-warning service. Research software."
    made = get_openapi(title="ardswatch", version=version("ardswatch"), description=about, routes=routes)
    made["components"] = {
        "schemas": dict(sorted(_components.items())),
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    }
    made["security"] = [{"token": []}, {}]
    return made
