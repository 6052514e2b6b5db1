"""An alert as an HL7 v2.6 ORU^R40: transaction PCD-04 of IHE's Alert Communication Management profile."""

from typing import Final

from ardswatch.processors.records import Alert, Kind, Priority, Value
from ardswatch.processors.times import to_ms
from ardswatch.processors.variables import BY_NAME
from ardswatch.streams.delivery.paging import Told, is_opening
from ardswatch.streams.formats.codes import OWN_SYSTEM
from ardswatch.streams.formats.hl7.syntax import escape
from ardswatch.streams.formats.hl7.timestamps import format_timestamp

SENDER: Final = "ARDSWATCH"
_PROFILE: Final = "IHE_PCD_ACM_001^IHE PCD^1.3.6.1.4.1.19376.1.6.1.4.1^ISO"
_PRIORITIES: Final[dict[Priority, str]] = {"low": "PL", "medium": "PM", "high": "PH"}
_EVENTS: Final[dict[Kind, str]] = {
    "early_warning": "ARDS early warning",
    "oxygenation": "Hypoxaemia",
    "ards": "Possible ARDS",
    "ventilation": "Ventilation not lung-protective",
}
_LABELS: Final = {"pf": "P/F", "sf": "S/F"} | {name: variable.label for name, variable in BY_NAME.items()}


def report_alert(alert: Alert, told: Told, now_ms: int, application: str = "", facility: str = "") -> bytes:
    """The first message that a receiver gets of an episode is its `start`, and the later ones name that as parent."""
    opening = is_opening(alert)
    is_first = opening and told.state != "open"
    parent = f"{alert.episode}-{told.round}"
    is_marked = opening and (alert.replay or alert.silenced)
    priority = "PN" if is_marked else _PRIORITIES[alert.priority]
    now, then = format_timestamp(now_ms), format_timestamp(to_ms(alert.time))
    facility = escape(facility)
    segments = [
        f"MSH|^~\\&|{SENDER}|{facility}|{escape(application)}|{facility}|{now}||ORU^R40^ORU_R40|{escape(alert.id)}|"
        f"{'T' if alert.replay and opening else 'P'}|2.6|||AL|NE||UNICODE UTF-8|||{_PROFILE}",
        f"PID|1||{escape(alert.patient)}^^^{escape(alert.authority)}^MR||^^^^^^U",
        f"PV1|1|I|{escape(alert.unit or '')}^^{escape(alert.bed or '')}",
        f"OBR|1|{SENDER}|{escape(parent if is_first else alert.id)}^{SENDER}|196616^MDC_EVT_ALARM^MDC|||{now}"
        + ("" if is_first else f"{'|' * 22}^{escape(parent)}&{SENDER}"),
        f"OBX|1|ST|{alert.kind}^{_EVENTS[alert.kind]}^{OWN_SYSTEM}|1.0.0.0.1|{escape(alert.summary)}|||{priority}~SP|||R|||"
        f"{then}",
    ]
    evidence = alert.evidence
    notes = [*map(_in_words, evidence.values), *(driver.text for driver in evidence.drivers), *evidence.notes]
    segments += [f"NTE|{number}||{escape(note)}" for number, note in enumerate(notes, 1)]
    facets = (
        ("68480^MDC_ATTR_ALERT_SOURCE", SENDER),
        ("68481^MDC_ATTR_EVENT_PHASE", "start" if is_first else "escalate" if opening else "end"),
        ("68482^MDC_ATTR_ALARM_STATE", "active" if opening else "inactive"),
        ("68483^MDC_ATTR_ALARM_INACTIVATION_STATE", "alarm-paused" if is_marked else "enabled"),
        ("68484^MDC_ATTR_ALARM_PRIORITY", priority),
        ("68485^MDC_ATTR_ALERT_TYPE", "SP"),
    )
    segments += [f"OBX|{at}|ST|{code}^MDC|1.0.0.0.{at}|{value}||||||R" for at, (code, value) in enumerate(facets, 2)]
    return "\r".join([*segments, ""]).encode()


def _in_words(value: Value) -> str:
    """As text, so that no receiver files our evidence as new measurements."""
    unit = "" if value.unit in ("fraction", "probability") else f" {value.unit}"
    return f"{_LABELS.get(value.variable, value.variable)} {value.value:g}{unit} at {value.time:%Y-%m-%d %H:%M} UTC"
