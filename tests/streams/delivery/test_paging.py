import pytest

from ardswatch.processors.records import Evidence, Value
from ardswatch.processors.times import to_ms
from ardswatch.streams.delivery.paging import Told, is_late, why_skip
from support.records import ago, make_alert

PERHAPS, OPEN, CLOSED = Told("perhaps", 0, 1, 0), Told("open", 1, 1, 0), Told("closed", 2, 1, 0)
OLD = {"time": ago(hours=2)}
END = make_alert("7", "end", 2)


@pytest.mark.parametrize(
    ("alert", "told", "waiting", "cause"),
    [
        (make_alert("7"), None, [], None),
        (make_alert("7"), PERHAPS, [END], None),
        (make_alert("7"), OPEN, [], "repeat"),
        (make_alert("7"), CLOSED, [], "repeat"),
        (make_alert("7", replay=True), None, [], "replay"),
        (make_alert("7", "escalate", 2, silenced=True), OPEN, [], "silenced"),
        (make_alert("7", "escalate", 2), None, [], None),
        (make_alert("7", "start", 3), CLOSED, [], None),
        (make_alert("7", **OLD), None, [], None),
        (make_alert("7", **OLD), None, [make_alert("7"), make_alert("7", "end", 2, kind="ards")], None),
        (make_alert("7", **OLD), None, [END], "overtaken"),
        (make_alert("7", **OLD), PERHAPS, [make_alert("7", "escalate", 2)], "overtaken"),
        (END, None, [], "never_paged"),
        (END, PERHAPS, [], None),
        (make_alert("7", "end", 2, replay=True, **OLD), OPEN, [], None),
        (make_alert("7", "withdraw", 3), CLOSED, [], None),
        (make_alert("7", "end", 4), CLOSED, [], "never_paged"),
    ],
)
def test_what_a_receiver_gets(alert, told, waiting, cause):
    assert why_skip(alert, told, waiting, to_ms(alert.time if alert.time != OLD["time"] else ago())) == cause


@pytest.mark.parametrize(("drawn_min", "late"), [(0, False), (45, False), (180, True)])
def test_values_that_a_sender_held_back_make_an_alert_late(drawn_min, late):
    values = Value("pf", 150, "mmHg", ago(minutes=drawn_min)), Value("fio2", 0.6, "fraction", ago(hours=4))
    assert is_late(make_alert("7", evidence=Evidence(values)), to_ms(ago())) == late
