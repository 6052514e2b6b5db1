"""Receive FHIR by HTTP POST, and answer only once it is durable. Nothing can be read back."""

import asyncio
from collections.abc import Callable
from typing import Any, Final

import msgspec
from fastapi import APIRouter, Request, Response
from starlette.requests import ClientDisconnect

from ardswatch.streams.clock import wall_ms
from ardswatch.streams.formats.decoder import Decoder, is_json, parse_json, routing_key
from ardswatch.streams.formats.outcome import CAUSES, MAX_MESSAGE_BYTES, Decoded, Refused
from ardswatch.streams.formats.publishing import Publish, published

MEDIA_TYPE: Final = "application/fhir+json"
MAX_HELD_BYTES: Final = 32 * MAX_MESSAGE_BYTES
_BODY_TIMEOUT_S = 60
_QUICK_BYTES = 50_000
_RESOURCES = ("Observation", "DiagnosticReport", "Encounter", "Patient", "Bundle")
# A web page can post text and forms to any address without asking, but not these.
_MEDIA_TYPES = {
    f"application/{name}" for name in ("fhir+json", "json+fhir", "json", "fhir+ndjson", "ndjson", "x-ndjson")
}
_REFUSALS = {"too_large": (413, "too-long"), "malformed": (400, "structure"), "no_header": (400, "structure")}


class _Rejected(Exception):
    def __init__(self, status: int, code: str, text: str, verdict: str = "refused") -> None:
        self.status, self.code, self.text, self.verdict = status, code, text, verdict


def fhir_router(
    decoder: Decoder,
    publish: Publish,
    admits: Callable[[Request], bool] = lambda request: True,
    observe: Callable[[str], object] = lambda outcome: None,
) -> APIRouter:
    """Refused resources are published too, so that they are counted and kept as dead letters."""
    router = APIRouter()
    gateway = _Gateway(decoder, publish)

    async def receive(request: Request) -> Response:
        try:
            if not admits(request):
                raise _Rejected(403, "forbidden", "this sender is not allowed: see --fhir-token", "not_allowed")
            answer = await gateway.receive(request)
        except _Rejected as rejected:
            observe(rejected.verdict)
            headers = {"Retry-After": "5"} if rejected.verdict == "retry" else {}
            return _json(_outcome([_issue("error", rejected.code, rejected.text)]), rejected.status, headers)
        observe("accepted")
        return answer

    async def capabilities(_: Request) -> Response:
        resources = [{"type": name, "interaction": [{"code": "create"}, {"code": "update"}]} for name in _RESOURCES]
        rest = {"mode": "server", "resource": resources, "interaction": [{"code": "transaction"}, {"code": "batch"}]}
        about = {"status": "active", "date": "2027-01-01", "kind": "instance", "fhirVersion": "4.0.1"}
        more = {"format": ["json"], "implementation": {"description": "ardswatch"}, "rest": [rest]}
        return _json({"resourceType": "CapabilityStatement", **about, **more})

    router.add_route("/fhir/metadata", capabilities, ["GET"])
    for path in ("/fhir", "/fhir/{rest:path}"):
        router.add_route(path, receive, ["POST", "PUT", "GET", "DELETE", "PATCH"])
    return router


class _Gateway:
    def __init__(self, decoder: Decoder, publish: Publish) -> None:
        self._decoder = decoder
        self._publish = publish
        self._held_bytes = 0

    async def receive(self, request: Request) -> Response:
        if request.method not in ("POST", "PUT"):
            raise _Rejected(405, "not-supported", "only POST and PUT; to delete, send the resource as entered-in-error")
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() not in _MEDIA_TYPES:
            raise _Rejected(415, "not-supported", f"Content-Type must be {MEDIA_TYPE}")
        raw = await self._body(request)
        received_ms = wall_ms()
        if not is_json(raw):
            raise _Rejected(400, "structure", "the body is not a JSON object")
        if len(raw) < _QUICK_BYTES:
            objects, result = _check(self._decoder, raw, received_ms)
        else:  # a decoder of its own, since one is not for two threads
            objects, result = await asyncio.to_thread(_check, Decoder(self._decoder.profiles), raw, received_ms)
        key = routing_key(result) if isinstance(result, Decoded) else ""
        if not await published(self._publish, key, raw, received_ms):
            raise _Rejected(503, "transient", "it could not be stored: send it again", "retry")
        if isinstance(result, Refused):
            raise _Rejected(*_REFUSALS.get(result.cause, (422, "processing")), str(result))
        return _json(_answer(objects, result))

    async def _body(self, request: Request) -> bytes:
        body = bytearray()
        declared = request.headers.get("content-length", "")
        try:
            async with asyncio.timeout(_BODY_TIMEOUT_S):
                async for chunk in request.stream():
                    body += chunk
                    self._held_bytes += len(chunk)
                    if max(len(body), int(declared) if declared.isdecimal() else 0) > MAX_MESSAGE_BYTES:
                        raise _Rejected(413, "too-long", str(Refused("too_large")), "too_large")
                    if self._held_bytes > MAX_HELD_BYTES and len(body) > _QUICK_BYTES:
                        raise _Rejected(503, "throttled", "too many large requests at once: send it again", "retry")
        except (TimeoutError, ClientDisconnect):
            raise _Rejected(408, "timeout", "the body did not arrive", "stalled") from None
        finally:
            self._held_bytes -= len(body)
        return bytes(body)


def _check(decoder: Decoder, raw: bytes, received_ms: int) -> tuple[list[dict[str, Any]], Decoded | Refused]:
    try:
        objects = parse_json(raw)
        return objects, decoder.decode_objects(objects, received_ms, {})
    except Refused as refused:
        return [], refused


def _answer(objects: list[dict[str, Any]], decoded: Decoded) -> dict[str, Any]:
    """A transaction or a batch is answered by a bundle, as clients expect, and anything else by an outcome."""
    issues = [_issue("information", "informational", "stored")]
    for cause in dict.fromkeys(dropped.cause for dropped in decoded.dropped):
        severity = "warning" if cause not in ("not_used", "irrelevant_message", "second_source") else "information"
        issues.append(_issue(severity, "processing", f"left out as {cause}: {CAUSES[cause].meaning}"))
    bundle = objects[0] if len(objects) == 1 and objects[0].get("resourceType") == "Bundle" else {}
    if bundle.get("type") not in ("transaction", "batch"):
        return _outcome(issues)
    responses: list[dict[str, Any]] = [{"status": "200 OK"} for _ in bundle.get("entry", ())]
    for response in responses[:1]:
        response["outcome"] = _outcome(issues)
    entries = {"entry": [{"response": response} for response in responses]} if responses else {}
    return {"resourceType": "Bundle", "type": f"{bundle['type']}-response", **entries}


def _issue(severity: str, code: str, text: str) -> dict[str, str]:
    return {"severity": severity, "code": code, "diagnostics": text}


def _outcome(issues: list[dict[str, str]]) -> dict[str, Any]:
    return {"resourceType": "OperationOutcome", "issue": issues}


def _json(resource: dict[str, Any], status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(resource), status, headers, MEDIA_TYPE)
