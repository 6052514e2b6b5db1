import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ardswatch.processors.events import CORRECTED, FINAL, PRELIMINARY, RETRACTED
from ardswatch.processors.times import HOUR_MS
from ardswatch.processors.variables import ID, VARIABLES, Cadence
from ardswatch.processors.window import Window
from support.timelines import Run, at, ms

NAN = float("nan")


def filled(variable, versions):
    window = Window()
    for value, status in versions:
        window.add(ms(0), ID[variable], value, status, 0)
    return list(window.values[ID[variable]])


@pytest.mark.parametrize(
    ("versions", "standing"),
    [
        ([(60, PRELIMINARY), (70, FINAL)], [70]),
        ([(70, FINAL), (60, PRELIMINARY)], [70]),
        ([(60, FINAL), (70, FINAL)], [70]),
        ([(60, FINAL), (90, CORRECTED)], [90]),
        ([(90, CORRECTED), (60, FINAL)], [90]),
        ([(60, FINAL), (90, CORRECTED), (60, CORRECTED)], [60]),
        ([(60, FINAL), (NAN, RETRACTED)], []),
        ([(NAN, RETRACTED), (60, FINAL)], []),
        ([(60, RETRACTED), (60, FINAL)], []),
        ([(60, FINAL), (NAN, RETRACTED), (95, FINAL)], [95]),
        ([(60, FINAL), (95, FINAL), (60, RETRACTED)], [95]),
        ([(60, FINAL), (60, RETRACTED), (60, CORRECTED)], [60]),
        ([(60, FINAL), (90, CORRECTED), (NAN, RETRACTED)], []),
        ([(60, PRELIMINARY), (70, FINAL), (70, RETRACTED)], []),
    ],
)
def test_the_right_version_of_a_result_stands_even_if_all_are_sent_again(versions, standing):
    assert filled("pao2", versions) == standing
    assert filled("pao2", versions * 2) == standing


def test_the_preferred_device_decides_whichever_spoke_last():
    window = Window()
    window.add(ms(0) - 1000, ID["fio2"], 0.4, FINAL, 0)
    window.add(ms(0) + 1000, ID["fio2"], 0.43, FINAL, 1)
    assert window.latest(ID["fio2"], ms(0) + 2000, HOUR_MS)[1] == 0.4
    window.add(ms(1), ID["fio2"], 0.5, FINAL, 1)
    assert window.latest(ID["fio2"], ms(1), HOUR_MS)[1] == 0.5


def test_a_setting_repeated_every_second_keeps_the_moment_it_changed():
    window = Window()
    for second in range(300):
        window.add(ms(0) + second * 1000, ID["fio2"], 0.4 if second < 100 else 0.8, FINAL, 0)
    in_force = [window.latest(ID["fio2"], ms(0) + second * 1000, HOUR_MS)[1] for second in (99, 100)]
    assert in_force == [0.4, 0.8]
    assert len(window.times[ID["fio2"]]) == 4


@given(
    st.lists(
        st.tuples(st.integers(0, 130 * 12), st.sampled_from(["spo2", "heart_rate", "pao2", "lactate", "peep"])),
        max_size=80,
        unique=True,
    ),
    st.randoms(use_true_random=False),
)
def test_order_and_repeats_do_not_change_the_final_window(samples, shuffler):
    events = [at(step / 12, **{name: 20 + step % 17}) for step, name in sorted(samples)] + [at(130, spo2=90)]
    disordered = events * 2
    shuffler.shuffle(disordered)
    assert list(Run(*disordered).window().readings()) == list(Run(*events).window().readings())


def test_state_stays_under_200_kb_whatever_the_sampling_rate():
    noise = random.Random(0)
    signals = [variable.name for variable in VARIABLES if variable.cadence is Cadence.SIGNAL]
    settings = {"fio2": 0.4, "peep": 8, "ventilated": 1, "niv": 0, "high_flow": 0}
    every_90_s = (step / 40 for step in range(122 * 40 + 35))
    run = Run(*[at(hour, **settings, **{name: noise.randint(40, 60) for name in signals}) for hour in every_90_s])
    assert sum(len(key) + len(value) for key, value in run.ward.changes() if value) < 200_000
    oldest_ms = run.window().times[ID["spo2"]][0]
    assert ms(122.9 - 106) < oldest_ms < ms(122.9 - 96)


def test_a_value_that_comes_days_late_still_leaves_the_window_in_time():
    events = [at(hour, heart_rate=80) for hour in range(100, 200)]
    events.insert(10, at(20, known=110, lactate=2))
    assert list(Run(*events[:12]).window().values[ID["lactate"]]) == [2]
    assert not Run(*events[:30]).window().values[ID["lactate"]]
