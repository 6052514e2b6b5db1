"""JSON Schemas of the topics that other systems read or write, and the API's description, all made from the code."""

from typing import Any

import msgspec

from ardswatch.processors.records import Alert, Risk
from ardswatch.processors.variables import VARIABLES
from ardswatch.streams.web import api, openapi
from ardswatch.streams.web.audit import AuditRecord

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def schemas() -> dict[str, dict[str, Any]]:
    """By name. Later releases may add fields to a record, so no schema forbids unknown ones."""
    records = {"risk": Risk, "alert": Alert, "audit": AuditRecord}
    made = {name: _DIALECT | _of_record(record) for name, record in records.items()}
    return made | {"row": _DIALECT | _row(), "openapi": openapi.document(api.router.routes)}


def _of_record(record: type) -> dict[str, Any]:
    """Published records have every field, also those with a default."""
    schema = msgspec.json.schema(record)
    for definition in schema["$defs"].values():
        definition["required"] = list(definition["properties"])
    return schema


def _row() -> dict[str, Any]:
    moment = {"type": "string", "format": "date-time"}
    variables = [{"const": each.name, "description": f"{each.label}, {each.unit}"} for each in VARIABLES]
    return {
        "title": "Row",
        "description": "One value on icu.vitals, icu.ventilator, icu.labs, icu.adt or icu.imaging.",
        "type": "object",
        "required": ["patient", "time", "variable"],
        "properties": {
            "patient": {"type": ["string", "integer"]},
            "authority": {"type": ["string", "null"]},
            "time": moment,
            "variable": {"oneOf": variables},
            "value": {"type": ["number", "null"], "description": "Only a retraction may go without one."},
            "unit": {"type": ["string", "null"], "description": "If it is not the variable's own."},
            "received": {"anyOf": [moment, {"type": "null"}], "description": "When a replayed value became known."},
            "status": {"enum": ["final", "preliminary", "corrected", "retracted", None]},
        },
    }
