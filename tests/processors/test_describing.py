import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from msgspec.structs import replace

from ardswatch.processors import describing
from ardswatch.processors.assessing import Method
from ardswatch.processors.events import CORRECTED, FINAL, RETRACTED
from ardswatch.processors.features.trends import TRENDS
from ardswatch.processors.rules import Rules
from ardswatch.processors.ward import assess_stays
from support.courses import course, worsening
from support.timelines import at

VALUES = {"spo2": (88, 97), "heart_rate": (70, 130), "fio2": (0.3, 0.6), "pao2": (70, 200), "weight": (60, 90)}
VALUES |= {"lactate": (1, 4), "admitted": (1, 1), "discharged": (1, 1)}
STEP = st.tuples(
    st.sampled_from([0, 0.01, 0.1, 1, 5, 30, 110]),  # hours since the last event
    st.sampled_from([0, 0, 0.01, 1, 26]),  # hours late
    st.sampled_from(sorted(VALUES)),
    st.booleans(),
    st.sampled_from([FINAL, FINAL, FINAL, CORRECTED, RETRACTED]),
)


def one_at_a_time(stay):
    """An observer must be shown each assessment whole, as it is made."""
    seen = []
    assess_stays([stay], Method(Rules(), TRENDS, observer=lambda *shown: seen.append(replace(shown[-1]))))
    return seen


@given(st.lists(STEP, max_size=25), st.booleans())
@example([(1, 0, "spo2", False, FINAL), (0.01, 0, "spo2", True, FINAL)], False)  # overwrites its slot
@example([(1, 0, "spo2", False, FINAL), (1, 1, "lactate", True, FINAL)], False)  # a first value, and late
def test_what_comes_later_never_shows_in_an_assessment_that_waits_for_its_features(steps, live):
    hour, stay = 0, [at(0, spo2=95, heart_rate=80, live=live)]
    for gap_h, late_h, name, is_high, status in steps:
        hour += gap_h
        stay.append(at(hour - late_h, known=hour, status=status, live=live, **{name: VALUES[name][is_high]}))
    assert assess_stays([stay], Method(Rules(), TRENDS)) == one_at_a_time(stay)


@pytest.mark.parametrize("most_rows", [1, 500])
def test_a_long_stay_is_described_in_parts(monkeypatch, most_rows):
    monkeypatch.setattr(describing, "_MOST_ROWS", most_rows)
    stay = course(130, lambda hour: worsening(hour % 27))
    assessments = assess_stays([stay], Method(Rules(), TRENDS))
    assert assessments == one_at_a_time(stay) and all(each.features for each in assessments[1:])
