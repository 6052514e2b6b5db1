"""Write a patient's story as events, and run it through the ward and fusion with a risk of the test's choosing."""

import math

from ardswatch.processors.events import FINAL, RETRACTED, Event, Tick
from ardswatch.processors.times import HOUR_MS
from ardswatch.processors.variables import ID

START_MS = 1_767_225_600_000  # 2026-01-01T00:00Z


def ms(hour):
    return START_MS + round(hour * HOUR_MS)


def at(hour, *notices, patient="p1", known=None, status=FINAL, source=0, live=False, **values):
    """An event whose values belong to `hour` and became known at `known`."""
    known_ms = ms(hour if known is None else known)
    readings = [(ms(hour), ID[name], float(value), status, source) for name, value in values.items()]
    return Event(patient, "", known_ms, readings, notices, known_ms if live else 0, not live)


def retract(hour, variable, known, value=math.nan, **more):
    return at(hour, known=known, status=RETRACTED, **{variable: value}, **more)


def tick(hour):
    return Tick(ms(hour))


class Run:
    """Feeds entries to a ward and a fusion, and collects what they publish."""

    def __init__(self, *entries, risk=lambda hour: 0.01, detector=None, **rules):
        from ardswatch.processors.announcing import Alerting
        from ardswatch.processors.assessing import Method
        from ardswatch.processors.fusion import Fusion
        from ardswatch.processors.policy import Policy
        from ardswatch.processors.rules import Rules
        from ardswatch.processors.ward import Ward

        self.method = Method(Rules(**rules), None, detector)
        self.alerting = Alerting(Rules(**rules), Policy(threshold=0.2, release=0.1, hold_ms=2 * HOUR_MS))
        self.ward, self.fusion = Ward(self.method), Fusion(self.alerting)
        self.position, self.risk, self.risks, self.alerts = 0, risk, [], []
        self.feed(*entries)

    def feed(self, *entries, close=True):
        waiting = list(entries)
        while waiting:
            entry = waiting.pop(0)
            self.position += 1
            if isinstance(entry, Event):
                self.ward.apply(entry, self.position)
            elif isinstance(entry, Tick):
                self.ward.tick(entry, self.position)
            else:
                self.fusion.act(entry)
            waiting[:0] = self._publish()
        if close:
            for patient in self.ward.patients.values():
                patient.close_instant()
            self._publish()
        return self

    def _publish(self):
        assessments, forwards = self.ward.drain()
        for assessment in assessments:
            if assessment.status == "ok":
                assessment.risk = self.risk((assessment.clock_ms - START_MS) / HOUR_MS)
            self.fusion.apply(assessment)
        risks, alerts = self.fusion.drain()
        self.risks += risks
        self.alerts += alerts
        return forwards

    @property
    def story(self):
        """Each alert as (hour, kind, phase)."""
        return [(hours(alert.time), alert.kind, alert.phase) for alert in self.alerts]

    def window(self, patient="p1"):
        return self.ward.patients[f"0::{patient}"].window


def hours(moment):
    return moment and round((moment.timestamp() * 1000 - START_MS) / HOUR_MS, 4)
