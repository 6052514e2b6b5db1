"""The text and the accession number of a DiagnosticReport."""

import base64
import html
import re

from ardswatch.streams.formats.fhir.resources import DiagnosticReport

_CHARSET = re.compile(r"charset=\"?([\w-]+)")
_LINE_END = re.compile(r"<(?:br|/p|/div|/li|/tr|/h\d)\b[^<>]*>", re.IGNORECASE)
_TAG = re.compile(r"<[^<>]*>")


def text_of(report: DiagnosticReport) -> str:
    """The whole report if it is attached as text, else its conclusion, else its narrative."""
    for form in report.presented_form:
        kind = form.content_type.lower()
        if kind.startswith(("text/plain", "text/html")) and form.data:
            charset = _CHARSET.search(kind)
            try:
                text = base64.b64decode(form.data).decode(charset[1] if charset else "utf-8", "replace")
            except (ValueError, LookupError):
                continue
            return _without_markup(text) if "html" in kind else text
    return f"IMPRESSION:\n{report.conclusion}" if report.conclusion.strip() else _without_markup(report.text.div)


def _without_markup(page: str) -> str:
    return html.unescape(_TAG.sub(" ", _LINE_END.sub("\n", page)))


def study_of(report: DiagnosticReport) -> str:
    identifiers = [*report.identifier, *(order.identifier for order in report.based_on if order.identifier)]
    numbers = sorted(identifiers, key=lambda identifier: "ACSN" not in identifier.type.codes())
    return numbers[0].value if numbers else ""
