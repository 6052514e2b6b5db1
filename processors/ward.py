"""The patients of one partition, or of one batch of files: routes events and ticks to them, and applies merges."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from ardswatch.processors.assessing import Method
from ardswatch.processors.assessment import Assessment
from ardswatch.processors.describing import Describer
from ardswatch.processors.events import Event, Merge, Tick, patient_key
from ardswatch.processors.patient import SETTLE_MS, Patient
from ardswatch.processors.snapshots import HEADER_PREFIX, Change, Snapshot, hour_key
from ardswatch.processors.stay import PatientState
from ardswatch.processors.times import FOREVER_MS, NEVER_MS

_MOST_ABSORBED = 64


class Ward:
    """`position` is an entry's place in the log. Each patient skips what is not past the last one that it took."""

    def __init__(self, method: Method) -> None:
        self.patients: dict[str, Patient] = {}
        self._method = method
        self._assessments = Describer(method.features)
        self.forwards: list[Event] = []
        self._with_open_instant: dict[str, Patient] = {}
        rules = method.rules
        self._soonest_lapse_ms = min(
            rules.stale_after_ms, rules.expire_after_ms, rules.keep_discharged_ms, rules.keep_merged_ms
        )
        self._first_deadline_ms = FOREVER_MS
        self._unsaved: dict[str, None] = {}
        self._snapshots: dict[str, Snapshot] = {}
        self._deletions: list[Change] = []

    def apply(self, event: Event, position: int) -> None:
        key = patient_key(event.patient, event.authority)
        patient = self.patients.get(key)
        if patient is None:
            state = PatientState(event.patient, event.authority, known_ms=event.known_ms, replay=event.replay)
            state.heard_ms = state.watched_ms = event.received_ms
            patient = self.patients[key] = Patient(state, self._method, self._assessments)
        state = patient.state
        if position <= state.position:
            return
        state.position = position
        self._unsaved[key] = None
        if state.merged_into or event.via or (event.notices and Merge in map(type, event.notices)):
            self._apply_with_merges(key, patient, event)
        else:
            patient.apply(event)
        if state.instant_ms is not None:
            self._with_open_instant[key] = patient
        if state.heard_ms + self._soonest_lapse_ms < self._first_deadline_ms:
            self._first_deadline_ms = state.heard_ms + self._soonest_lapse_ms

    def tick(self, tick: Tick, position: int) -> None:
        for key, patient in list(self._with_open_instant.items()):
            if patient.state.instant_ms is None:
                del self._with_open_instant[key]
            elif tick.wall_ms - patient.state.heard_ms >= SETTLE_MS and self._takes(key, patient, position):
                patient.close_instant()
        if tick.wall_ms >= self._first_deadline_ms:
            self._sweep(tick.wall_ms, position)

    def drain(self) -> tuple[list[Assessment], list[Event]]:
        """The assessments made since the last call, and events that merged patients pass on to their survivors."""
        forwards, self.forwards = self.forwards, []
        return self._assessments.drain(), forwards

    def dismiss_all(self) -> None:
        """The end of stored stays: assess what is still open, and forget everyone."""
        for patient in self.patients.values():
            patient.close_instant()
            patient.window.release()
        self.patients, self._with_open_instant, self._unsaved = {}, {}, {}

    def changes(self) -> list[Change]:
        """What to write to the changelog, in this order, once all that was drained is durable."""
        changes, self._deletions = self._deletions, []
        for key in self._unsaved:
            if patient := self.patients.get(key):
                snapshot = self._snapshots.get(key) or self._snapshots.setdefault(key, Snapshot(key))
                changes += snapshot.save(patient.state, patient.window)
        self._unsaved.clear()
        return changes

    def restore(self, stored: Mapping[str, bytes]) -> None:
        """Fill a new ward from what `changes` wrote."""
        in_use = set()
        for name in stored:
            if name.startswith(HEADER_PREFIX):
                key = name.removeprefix(HEADER_PREFIX)
                snapshot = self._snapshots[key] = Snapshot(key)
                state, window = snapshot.load(stored)
                patient = self.patients[key] = self._with_open_instant[key] = Patient(
                    state, self._method, self._assessments
                )
                patient.window = window
                in_use |= {name, *(hour_key(key, hour) for hour in snapshot.quiet_hours)}
        self._deletions = [
            (name, None) for name in stored if name not in in_use and name.partition("/")[0].lstrip("-").isdigit()
        ]
        self._first_deadline_ms = NEVER_MS

    def _takes(self, key: str, patient: Patient, position: int) -> bool:
        if position <= patient.state.position:
            return False
        patient.state.position = position
        self._unsaved[key] = None
        return True

    def _sweep(self, wall_ms: int, position: int) -> None:
        self._first_deadline_ms = FOREVER_MS
        for key, patient in list(self.patients.items()):
            if patient.deadline_ms() <= wall_ms and self._takes(key, patient, position) and patient.lapse(wall_ms):
                del self.patients[key]
                self._with_open_instant.pop(key, None)
                if snapshot := self._snapshots.pop(key, None):
                    self._deletions += snapshot.delete()
            else:
                self._first_deadline_ms = min(self._first_deadline_ms, patient.deadline_ms())

    def _apply_with_merges(self, key: str, patient: Patient, event: Event) -> None:
        state = patient.state
        # Merges that crossed on their way form a ring. Its first key takes its patient back, so one survives.
        if state.merged_into and key in event.via and key == min(event.via[event.via.index(key) :]):
            state.merged_into = None
        if state.merged_into:
            state.heard_ms = max(state.heard_ms, event.received_ms)
            survivor, authority = state.merged_into
            self.forwards.append(replace(event, patient=survivor, authority=authority, via=(*event.via, key)))
            return
        state.absorbed = [*dict.fromkeys([*state.absorbed, *event.via])][-_MOST_ABSORBED:]
        patient.apply(event)
        for merge in event.notices:
            if isinstance(merge, Merge) and patient_key(merge.patient, merge.authority) not in (key, *state.absorbed):
                readings, notices = patient.merge_into(merge, event)
                moved = replace(event, patient=merge.patient, authority=merge.authority, readings=readings)
                self.forwards.append(replace(moved, notices=notices, via=(*state.absorbed, key)))
                return


def assess_stays(stays: Iterable[list[Event]], method: Method) -> list[Assessment]:
    """Run stored stays through a ward. Each list holds one patient's events, or those of patients who get merged."""
    ward = Ward(method)
    for events in stays:
        waiting, position = events[::-1], 0
        while waiting:
            position += 1
            ward.apply(waiting.pop(), position)
            while ward.forwards:
                waiting.append(ward.forwards.pop())
        ward.dismiss_all()
    return ward.drain()[0]
