from typing import get_args

import pytest

from ardswatch.processors.policy import Policy, WarningState, Watch
from ardswatch.processors.times import HOUR_MS

POLICY = Policy(threshold=0.2, release=0.1, hold_ms=2 * HOUR_MS)
STEPS = {  # (hours since the state began, risk, moot): what follows from quiet, from warning and from easing
    (1, 0.2, False): [("warning", "start"), ("warning", None), ("warning", None)],
    (1, 0.1, False): [("quiet", None), ("warning", None), ("warning", None)],
    (1, 0.09, False): [("quiet", None), ("easing", None), ("easing", None)],
    (2, 0.09, False): [("quiet", None), ("easing", None), ("quiet", "end")],
    (9, None, False): [("quiet", None), ("warning", None), ("easing", None)],
    (1, 0.9, True): [("quiet", None), ("quiet", "end"), ("quiet", "end")],
}


@pytest.mark.parametrize("step", STEPS, ids=str)
def test_each_state_answers_each_signal(step):
    hours, risk, moot = step
    watches = [Watch(state) for state in get_args(WarningState)]
    phases = [watch.step(POLICY, hours * HOUR_MS, risk, moot) for watch in watches]
    assert [(watch.state, phase) for watch, phase in zip(watches, phases, strict=True)] == STEPS[step]
