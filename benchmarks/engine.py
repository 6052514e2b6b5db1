"""The engine's cost for one message as patients and stays grow, and the size of a patient's state."""

import random
import time

from ardswatch.models.engine import Engine
from ardswatch.processors.events import FINAL, Event
from ardswatch.processors.times import HOUR_MS, SECOND_MS
from ardswatch.processors.variables import ID, VARIABLES, Cadence

START_MS = 1_767_225_600_000
MONITOR = {"heart_rate": 84, "resp_rate": 20, "spo2": 95, "sbp": 120, "dbp": 70, "map": 85}
VENTILATOR = {"fio2": 0.4, "peep": 8}
noise = random.Random(0)


def message(patient, time_ms, signals=MONITOR, settings=VENTILATOR):
    values = {name: value + noise.randint(-2, 2) for name, value in signals.items()} | settings
    readings = [(time_ms, ID[name], float(value), FINAL, 0) for name, value in values.items()]
    return Event(str(patient), "H", time_ms, readings, (), time_ms)


class Stages:
    def __init__(self, engine):
        self.engine, self.ward, self.fusion, self.position = engine, engine.new_ward(), engine.new_fusion(), 0

    def cpu_s(self, events):
        started_s = time.process_time()
        for event in events:
            self.position += 1
            self.ward.apply(event, self.position)
        assessments, _ = self.ward.drain()
        self.engine.bundle.forecast(assessments)
        for assessment in assessments:
            self.fusion.apply(assessment)
        self.fusion.drain()
        return time.process_time() - started_s

    def us_a_message(self, patients, since_ms, every_s, rounds):
        """Over whole five-minute slots, so that the assessments are paid for."""
        times_ms = [since_ms + step * every_s * SECOND_MS for step in range(rounds)]
        cpu_s = sum(self.cpu_s([message(patient, time_ms) for patient in range(patients)]) for time_ms in times_ms)
        return cpu_s / (patients * rounds) * 1e6


def cost_us(engine, patients, hours):
    stages = Stages(engine)
    stages.us_a_message(patients, START_MS, 100, hours * 36 or 3)
    since_ms = START_MS + (hours * HOUR_MS or 300 * SECOND_MS)
    return stages.us_a_message(patients, since_ms, 10, 30 if patients > 1000 else 300)


def state_kb(engine, every_s):
    signals = {variable.name: 40 for variable in VARIABLES if variable.cadence is Cadence.SIGNAL}
    settings = VENTILATOR | {"ventilated": 1, "niv": 0, "high_flow": 0}
    stages = Stages(engine)
    # The window is fullest just before it is next tidied.
    for hour in range(105):
        times_ms = range(START_MS + hour * HOUR_MS, START_MS + (hour + 1) * HOUR_MS, every_s * SECOND_MS)
        stages.cpu_s([message(0, time_ms, signals, settings) for time_ms in times_ms])
    return sum(len(key) + len(value) for key, value in stages.ward.changes() + stages.fusion.changes()) / 1000


def measure():
    engine = Engine()
    cost_us(engine, 2, 0)  # compiles the kernels
    costs = [
        {"work": f"Engine alone: {patients:,} patients, hour {hours + 1} of the stay", "unit": "CPU µs a message"}
        | {"ours": cost_us(engine, patients, hours), "target": "flat"}
        for patients, hours in ((200, 0), (20_000, 0), (200, 95))
    ]
    sizes = [
        {"work": f"State of a patient: 18 variables every {every_s} s", "unit": "KB"}
        | {"ours": state_kb(engine, every_s), "target": "≤ 200"}
        for every_s in (60, 1)
    ]
    return costs + sizes


if __name__ == "__main__":
    print(*measure(), sep="\n")
