import httpx
import pytest
from fastapi import FastAPI
from fhir.resources.R4B import get_fhir_model_class

from ardswatch.streams.fhir_http import fhir_router
from ardswatch.streams.formats.decoder import Decoder
from ardswatch.streams.formats.outcome import MAX_MESSAGE_BYTES

PULSE = {
    "resourceType": "Observation",
    "status": "final",
    "code": {"coding": [{"system": "http://loinc.org", "code": "8867-4"}]},
    "subject": {"identifier": {"system": "LARK", "value": "MARKER"}},
    "effectiveDateTime": "2026-03-10T13:15:00Z",
    "valueQuantity": {"value": 88, "code": "/min"},
}
FHIR = {"content-type": "application/fhir+json; charset=utf-8"}


@pytest.fixture
async def ask(store):
    """Gives the status and the answer, which an independent library has found to be valid FHIR."""
    app = FastAPI()
    app.include_router(fhir_router(Decoder(), store.publish))

    async def request(method, path, **options):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as client:
            response = await client.request(method, path, **options)
        assert response.headers["content-type"] == "application/fhir+json" and "MARKER" not in response.text
        return response.status_code, get_fhir_model_class(response.json()["resourceType"])(**response.json())

    return request


@pytest.mark.parametrize(("method", "path"), [("POST", "/fhir"), ("POST", "/fhir/"), ("PUT", "/fhir/Observation/1")])
async def test_a_resource_is_stored_under_its_patient(ask, store, method, path):
    status, outcome = await ask(method, path, json=PULSE)
    assert (status, outcome.issue[0].severity, store.records[0][0]) == (200, "information", "4:LARK:MARKER")


@pytest.mark.parametrize("count", [1, 500])
async def test_a_transaction_is_answered_entry_by_entry_with_what_was_left_out(ask, count):
    entries = [{"resource": PULSE}] * count + [{"resource": PULSE | {"valueQuantity": {"value": 900}}}]
    status, bundle = await ask(
        "POST", "/fhir", json={"resourceType": "Bundle", "type": "transaction", "entry": entries}
    )
    assert (status, bundle.type, len(bundle.entry)) == (200, "transaction-response", count + 1)
    assert "implausible" in bundle.entry[0].response.outcome.issue[1].diagnostics


async def endless():
    while True:
        yield b" " * MAX_MESSAGE_BYTES


@pytest.mark.parametrize(
    ("method", "options", "status", "words"),
    [
        ("POST", {"json": PULSE | {"subject": {"display": "MARKER"}}}, 422, "no_patient"),
        ("POST", {"json": PULSE | {"effectiveDateTime": "2099-01-01T00:00:00Z"}}, 422, "future_time"),
        ("POST", {"json": PULSE | {"subject": "MARKER"}}, 400, "$.subject"),
        ("POST", {"json": {"resourceType": "Bundle", "type": "batch", "entry": 7}}, 400, "$.entry"),
        ("POST", {"content": b'{"id": MARKER', "headers": FHIR}, 400, "malformed"),
        ("POST", {"content": b"MSH|", "headers": FHIR}, 400, "not a JSON object"),
        ("POST", {"content": endless(), "headers": FHIR}, 413, "too_large"),
        ("POST", {"content": b"{}", "headers": {"content-type": "text/plain"}}, 415, "Content-Type"),
        ("DELETE", {}, 405, "entered-in-error"),
    ],
)
async def test_errors_are_operation_outcomes(ask, method, options, status, words):
    found, outcome = await ask(method, "/fhir/Observation", **options)
    assert (found, outcome.issue[0].severity) == (status, "error") and words in outcome.issue[0].diagnostics


async def test_while_kafka_is_down_the_answer_is_to_try_again(ask, store):
    store.is_down = True
    status, outcome = await ask("POST", "/fhir", json=PULSE)
    assert (status, outcome.issue[0].code) == (503, "transient")


async def test_clients_can_read_the_capabilities(ask):
    assert (await ask("GET", "/fhir/metadata"))[1].fhirVersion == "4.0.1"
