"""Clinical courses for the forecast's tests: invented ones, and real ones as another feed would have sent them."""

import importlib.util
from itertools import pairwise

import pytest

from ardswatch.processors.events import FINAL, Event
from ardswatch.processors.times import HOUR_MS
from ardswatch.processors.variables import CADENCES, ID, Cadence
from support.timelines import at

WELL = {"heart_rate": 78, "resp_rate": 15, "spo2": 98, "sbp": 122, "map": 86, "temperature": 36.8}
FEEDS = {
    "monitor": {ID[name] for name in (*WELL, "dbp")},
    "oximeter": {ID["spo2"]},
    "ventilator": {*range(ID["vent_resp_rate"], ID["ecmo"] + 1)},
    "laboratory": {*range(ID["pao2"], ID["bnp"] + 1)},
}
_NOISE = {"heart_rate": 2, "resp_rate": 1.5, "spo2": 0.7, "sbp": 3, "map": 2, "temperature": 0.03}
_ARTEFACTS = {"heart_rate": 190, "resp_rate": 55, "spo2": 65, "sbp": 260, "map": 220, "temperature": 30}


def course(hours, values, patient="p1", **facts):
    """An hourly stay. `values(hour)` gives what differs from a well patient."""
    admission = at(0, patient=patient, admitted=1, **{"age": 58, "male": 1} | facts)
    return [admission, *(at(hour, patient=patient, **WELL | values(hour)) for hour in range(hours + 1))]


def ramp(hour, first_hour, last_hour, before, after):
    return before + (after - before) * min(1, max(0, (hour - first_hour) / (last_hour - first_hour)))


def rewritten(stay, change):
    """`change(time_ms, variable, value)` gives each reading's new value, or None to leave it out."""
    events = []
    for event in stay:
        changed = [(*reading[:2], change(*reading[:3]), *reading[3:]) for reading in event.readings]
        if readings := [reading for reading in changed if reading[2] is not None]:
            events.append(Event(event.patient, "", event.known_ms, readings, replay=True))
    return events


def every_ten_seconds(stay, seed, hold=False):
    """Monitor signals with noise, and artefacts of 10 to 40 s about once an hour. Settings are repeated for up to 4 h.

    Between charted values a signal moves evenly or, with `hold`, stays as it was.
    """
    import numpy as np

    chance, patient = np.random.default_rng(seed), stay[0].patient
    ticks_ms = np.arange(stay[0].known_ms, stay[-1].known_ms + 1, 10_000)
    dense = {time_ms: [] for time_ms in ticks_ms.tolist()}
    charted = {}
    for event in stay:
        for reading in event.readings:
            charted.setdefault(reading[1], []).append((reading[0], reading[2]))
            if reading[1] not in map(ID.get, _NOISE):
                dense.setdefault(event.known_ms, []).append(reading)
    for name, noise in _NOISE.items():
        if ID[name] in charted:
            times_ms, values = np.array(charted[ID[name]]).T
            level = (
                values[np.searchsorted(times_ms, ticks_ms, "right") - 1]
                if hold
                else np.interp(ticks_ms, times_ms, values)
            )
            level = (level + chance.normal(0, noise, len(level))).clip(1, 100 if name == "spo2" else 300)
            for start in np.flatnonzero(chance.random(len(level)) < 1 / 360):
                level[start : start + chance.integers(1, 5)] = _ARTEFACTS[name]
            for time_ms, value in zip(ticks_ms.tolist(), level.round(1).tolist(), strict=True):
                if time_ms >= times_ms[0]:
                    dense[time_ms].append((time_ms, ID[name], value, FINAL, 0))
    for variable, series in charted.items():
        if CADENCES[variable] is Cadence.SETTING:
            for (set_ms, value), (next_ms, _) in pairwise(series):
                if next_ms - set_ms <= 4 * HOUR_MS:
                    for time_ms in ticks_ms[(ticks_ms > set_ms) & (ticks_ms < next_ms)][::6].tolist():
                        dense[time_ms].append((time_ms, variable, value, FINAL, 0))
    return [Event(patient, "", time_ms, dense[time_ms], replay=True) for time_ms in sorted(dense) if dense[time_ms]]


def load_referee(shared):
    spec = importlib.util.spec_from_file_location("referee", shared / "tools/referee.py")
    spec.loader.exec_module(referee := importlib.util.module_from_spec(spec))
    return referee


def worsening(hour):
    """A ventilated patient who gets worse from hour 12, with a gas and labs every 6 h. The golden files rest on it."""
    values = {
        "spo2": ramp(hour, 12, 24, 98, 90),
        "resp_rate": ramp(hour, 12, 24, 16, 28),
        "heart_rate": 80 + hour + 7 * (hour % 3),
        "temperature": 36.8 + hour / 20,
    }
    if hour < 4:
        return values | {"o2_flow": 3}
    values |= {"fio2": ramp(hour, 12, 24, 0.3, 0.5), "peep": 6, "ventilated": 1}
    return values | ({"pao2": 190 - hour, "paco2": 38 + hour, "lactate": 1 + hour / 10} if hour % 6 == 0 else {})


def run_command(*arguments):
    from click.testing import CliRunner

    from ardswatch.cli.main import build

    return CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="session")
def demo_sets(shared):
    return [shared / f"data/icu/{name}_demo.parquet" for name in ("mimic3", "mimic4")]


@pytest.fixture(scope="module")
def few_trees():
    """Training fits each model five times, so tests make the models small."""
    from ardswatch.models.recipes.boosted import _MEMBERS

    with pytest.MonkeyPatch.context() as patch:
        for name, member in list(_MEMBERS.items()):
            patch.setitem(_MEMBERS, name, member._replace(rounds=25, eta=0.25))
        patch.setattr("ardswatch.models.recipes.eards._ROUNDS", 10)
        patch.setattr("ardswatch.models.recipes.sirus._TREES", 60)
        yield
