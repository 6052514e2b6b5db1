from datetime import UTC, datetime

import pytest

from ardswatch.streams.web.audit import AuditRecord, Deed, Subject
from ardswatch.streams.web.labels import Label, as_csv, labels_of

FIRST, SECOND = datetime(2027, 1, 1, tzinfo=UTC), datetime(2027, 1, 5, tzinfo=UTC)


def record(deed, event="action"):
    return AuditRecord(time=FIRST, user="ada", address="", event=event, patients=[Subject("7", "H")], action=deed)


@pytest.mark.parametrize(
    ("deeds", "expected"),
    [
        ([("acknowledge", FIRST), ("snooze", FIRST)], None),
        ([("ards", FIRST)], (1, FIRST)),
        ([("cardiac_cause", FIRST)], (0, None)),
        ([("ards", FIRST), ("not_ards", FIRST)], (0, None)),
        ([("ards", FIRST), ("cardiac_cause", SECOND)], (1, FIRST)),
        ([("not_ards", FIRST), ("ards", SECOND)], (1, SECOND)),
        ([("ards", None), ("not_ards", FIRST)], (0, None)),
        ([("ards", FIRST), ("clear", FIRST, "ards")], None),
        ([("ards", FIRST), ("snooze", FIRST), ("clear", FIRST, "snooze")], (1, FIRST)),
    ],
)
def test_which_verdicts_stand(deeds, expected):
    trail = [record(Deed(str(number), kind, None, None, *rest)) for number, (kind, *rest) in enumerate(deeds)]
    assert labels_of(trail) == ([Label("7", "H", *expected)] if expected else [])


def test_an_action_that_failed_is_no_label():
    deed = Deed("1", "ards")
    assert labels_of([record(deed), record(deed, "failed_action")]) == []


def test_identifiers_stay_text_in_a_spreadsheet():
    assert as_csv([Label("=1+1", 'A,"B"', 1, FIRST)]).splitlines()[1] == b'\'=1+1,"A,""B""",1,2027-01-01T00:00:00+00:00'
