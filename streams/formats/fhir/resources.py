"""The parts of FHIR's resources that are read. Whatever else they hold is skipped."""

from typing import Any

from msgspec import Struct, field

from ardswatch.streams.formats import mapping

_MOST_CODINGS = 16


class Element(Struct, rename="camel"):
    pass


class Coding(Element):
    code: str = ""
    display: str = ""
    system: str = ""


class Concept(Element):
    coding: list[Coding] = []
    text: str = ""

    def codings(self) -> tuple[mapping.Coding, ...]:
        found = tuple(
            mapping.Coding(one.code[:200].strip(), (one.display or self.text)[:200], one.system)
            for one in self.coding[:_MOST_CODINGS]
        )
        return found or (mapping.Coding("", self.text),)

    def codes(self) -> set[str]:
        return {one.code for one in self.coding[:_MOST_CODINGS]}

    def texts(self) -> list[str]:
        return [
            *(text[:200] for one in self.coding[:_MOST_CODINGS] for text in (one.code, one.display)),
            self.text[:200],
        ]


class Assigner(Element):
    display: str = ""


class Identifier(Element):
    value: str = ""
    system: str = ""
    use: str = ""
    type: Concept = field(default_factory=Concept)
    assigner: Assigner = field(default_factory=Assigner)


class Reference(Element):
    reference: str = ""
    display: str = ""
    type: str = ""
    identifier: Identifier | None = None


class Period(Element):
    start: str = ""
    end: str = ""


class Meta(Element):
    source: str = ""
    last_updated: str = ""


class Resource(Element):
    id: str = ""
    meta: Meta = field(default_factory=Meta)
    contained: list[dict[str, Any]] = []
    modifier_extension: list[Any] = []


class Quantity(Element):
    value: float | str | None = None
    unit: str = ""
    code: str = ""


class Valued(Resource):
    """An observation, or one of its components."""

    code: Concept = field(default_factory=Concept)
    interpretation: list[Concept] = []
    data_absent_reason: Concept | None = None
    value_quantity: Quantity | None = None
    value_codeable_concept: Concept | None = None
    value_string: str | None = None
    value_integer: int | None = None
    value_boolean: bool | None = None
    value_sampled_data: Any = None
    value_range: Any = None
    value_ratio: Any = None


class Result(Valued):
    status: str = ""
    subject: Reference = field(default_factory=Reference)
    effective_date_time: str = ""
    effective_instant: str = ""
    effective_period: Period = field(default_factory=Period)
    issued: str = ""


class Observation(Result):
    component: list[Valued] = []
    specimen: Reference = field(default_factory=Reference)
    body_site: Concept = field(default_factory=Concept)
    focus: list[Reference] = []


class Attachment(Element):
    content_type: str = ""
    data: str = ""


class Narrative(Element):
    div: str = ""


class DiagnosticReport(Result):
    identifier: list[Identifier] = []
    based_on: list[Reference] = []
    category: list[Concept] = []
    specimen: list[Reference] = []
    result: list[Reference] = []
    conclusion: str = ""
    presented_form: list[Attachment] = []
    text: Narrative = field(default_factory=Narrative)


class Collection(Element):
    collected_date_time: str = ""


class Specimen(Resource):
    type: Concept = field(default_factory=Concept)
    collection: Collection = field(default_factory=Collection)


class Link(Element):
    other: Reference = field(default_factory=Reference)
    type: str = ""


class Patient(Resource):
    identifier: list[Identifier] = []
    birth_date: str = ""
    gender: str = ""
    link: list[Link] = []


class Place(Resource):
    """FHIR's Location."""

    name: str = ""
    physical_type: Concept = field(default_factory=Concept)


class Stop(Element):
    location: Reference = field(default_factory=Reference)
    status: str = ""
    physical_type: Concept = field(default_factory=Concept)
    period: Period = field(default_factory=Period)


class Encounter(Resource):
    status: str = ""
    kind: Coding = field(default_factory=Coding, name="class")
    subject: Reference = field(default_factory=Reference)
    period: Period = field(default_factory=Period)
    location: list[Stop] = []
    part_of: Reference | None = None


class Request(Element):
    method: str = ""
    url: str = ""


class Entry(Element):
    full_url: str = ""
    resource: dict[str, Any] | None = None
    request: Request = field(default_factory=Request)


class Bundle(Resource):
    type: str = ""
    timestamp: str = ""
    entry: list[Entry] = []


TYPES: dict[str, type[Resource]] = {
    "Observation": Observation,
    "DiagnosticReport": DiagnosticReport,
    "Specimen": Specimen,
    "Patient": Patient,
    "Location": Place,
    "Encounter": Encounter,
    "Bundle": Bundle,
}
