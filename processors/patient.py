"""One patient's state machine: events and ticks in, assessments out. The output depends on their order alone."""

import zlib

from ardswatch.processors.assessing import Method, assess, status_of
from ardswatch.processors.describing import Describer
from ardswatch.processors.events import FINAL, RETRACTED, Event, Merge, Notice, Reading
from ardswatch.processors.filing import FACT, LATE_RESULT, MOVED, NEW, URGENT, WATCHED, file_notice, file_readings
from ardswatch.processors.hypoxaemia import History
from ardswatch.processors.records import Status
from ardswatch.processors.stay import PatientState, Stay
from ardswatch.processors.times import HOUR_MS, NEVER_MS
from ardswatch.processors.variables import CADENCES, ID, Cadence
from ardswatch.processors.window import SLOT_MS, Window

SETTLE_MS = 50
"""A tick closes an instant once this long has passed since its last value arrived."""

_LEAVING_MS = HOUR_MS  # monitors run on for a while after a discharge
_ABSENT_MS = 6 * HOUR_MS  # an admission after this long without data is a new stay, whose discharge was missed
_MOST_CANCELLED = 16
_SIGNAL, _SETTING, _RESULT, _FACT, _MARK, _FINDING = Cadence
_ADMITTED, _DISCHARGED = ID["admitted"], ID["discharged"]
_BLIND = ("insufficient_data", "stale")


class Patient:
    __slots__ = ("_method", "_out", "_stagger_ms", "state", "window")

    def __init__(self, state: PatientState, method: Method, out: Describer) -> None:
        self.state = state
        self.window = Window()
        self._method = method
        self._out = out
        # Or else every live patient would fall due in the same second, and a gas would queue behind them all.
        self._stagger_ms = zlib.crc32(state.patient.encode()) % SLOT_MS

    def apply(self, event: Event) -> None:
        state, readings = self.state, event.readings
        if state.instant_ms is not None and self._instant_of(event) > state.instant_ms:
            self.close_instant()

        marks = [reading for reading in readings if CADENCES[reading[1]] is _MARK]
        filed = self._begin_stay(event, marks) if marks or state.stay.discharged_ms is not None else 0
        stay = state.stay
        filed |= file_readings(readings, self.window, stay, state.facts)
        for notice in event.notices:
            filed |= file_notice(notice, stay)
        if filed:
            self._hear(event)
            if filed & WATCHED:
                state.watched_ms = state.heard_ms
            if stay.clock_ms >= self.window.next_tidy_ms:
                stay.history.refresh(self.window, self._method.rules)  # before rows leave the window
                self.window.tidy(stay.clock_ms)
                stay.history.settle(self.window.whole_since_ms)
            if state.instant_ms is None and self._is_due(filed):
                state.instant_ms = self._instant_of(event)
        if marks:
            self._end_stay(event, marks)

    def close_instant(self) -> None:
        state = self.state
        if state.instant_ms is not None:
            state.instant_ms = None
            state.scored_slot = self._slot()
            self.assess("discharged" if state.stay.discharged_ms is not None else None)

    def assess(self, status: Status | None = None, forgotten: bool = False) -> None:
        assess(self.state, self.window, self._method, status, forgotten, self._out)

    def deadline_ms(self) -> int:
        """The wall time from which `lapse` has something to do."""
        state, rules = self.state, self._method.rules
        if state.merged_into:
            return state.heard_ms + rules.keep_merged_ms
        if state.stay.discharged_ms is not None:
            return state.heard_ms + rules.keep_discharged_ms
        expires_ms = state.heard_ms + rules.expire_after_ms
        can_go_stale = not state.replay and state.status in ("ok", "insufficient_data")
        return min(state.watched_ms + rules.stale_after_ms, expires_ms) if can_go_stale else expires_ms

    def lapse(self, wall_ms: int) -> bool:
        """The deadline has passed in silence. True if the patient is to be forgotten."""
        state = self.state
        if not state.replay:
            state.known_ms = max(state.known_ms, wall_ms)
        if state.merged_into or state.stay.discharged_ms is not None:
            self.assess("merged" if state.merged_into else "discharged", forgotten=True)
            return True
        expired = wall_ms >= state.heard_ms + self._method.rules.expire_after_ms
        self.assess("expired" if expired else "stale", forgotten=expired)
        return expired

    def merge_into(self, survivor: Merge, event: Event) -> tuple[list[Reading], tuple[Notice, ...]]:
        """End this identity, and give up its stay as the content of an event for the survivor."""
        state, stay = self.state, self.state.stay
        self.close_instant()
        self._hear(event)
        state.merged_into = survivor.patient, survivor.authority
        if state.status:
            self.assess("merged")
        # A discharge under the old identifier must not end the survivor's stay, so only an open stay's start moves.
        marks = [(stay.admitted_ms, _ADMITTED, 1.0, FINAL, 0)] if stay.admitted_ms and not stay.discharged_ms else []
        readings = [*marks, *state.facts.readings(), *self.window.readings()]
        return readings, (*stay.studies.received, *filter(None, [stay.location]))

    def _hear(self, event: Event) -> None:
        state = self.state
        state.replay = event.replay
        if event.known_ms > state.known_ms:
            state.known_ms = event.known_ms
        if event.received_ms > state.heard_ms:
            state.heard_ms = event.received_ms

    def _instant_of(self, event: Event) -> int:
        if event.replay:
            return event.known_ms
        measured = (reading[0] for reading in event.readings if CADENCES[reading[1]] is not _FACT)
        return max(measured, default=self.state.stay.clock_ms)

    def _slot(self) -> int:
        state = self.state
        return (state.known_ms if state.replay else state.stay.clock_ms + self._stagger_ms) // SLOT_MS

    def _is_due(self, filed: int) -> bool:
        state = self.state
        if filed & URGENT or (filed & NEW and self._slot() > state.scored_slot):
            return True
        # A replayed admission travels apart from the values of its instant, and must not be scored without them.
        if filed & (LATE_RESULT | MOVED) and not state.replay:
            return True
        if filed & FACT or (filed & NEW and state.status in _BLIND):
            return status_of(state, self.window, self._method.rules) != state.status
        return False

    def _begin_stay(self, event: Event, marks: list[Reading]) -> int:
        """Admissions, and data that shows a discharged patient to be back, apply before the event's values."""
        state, filed = self.state, 0
        for time_ms, mark, _, status, _ in marks:
            stay = state.stay
            if (
                mark != _ADMITTED
                or status == RETRACTED
                or time_ms < stay.floor_ms
                or (mark, time_ms) in state.cancelled
            ):
                continue
            if time_ms in (stay.admitted_ms, stay.admitted_again_ms):
                continue
            if stay.discharged_ms is not None and time_ms >= stay.discharged_ms:
                self._start_afresh(min(time_ms, stay.discharged_ms + 1))
            elif stay.admitted_ms is not None and time_ms >= stay.clock_ms + _ABSENT_MS:
                self._hear(event)
                self._discharge(stay.clock_ms)
                self._start_afresh(stay.clock_ms + 1)
            stay = state.stay
            first_ms, *later = sorted({time_ms, stay.admitted_ms or time_ms, stay.admitted_again_ms or time_ms})
            stay.admitted_ms, stay.admitted_again_ms = first_ms, later[-1] if later else None
            stay.clock_ms = max(stay.clock_ms, time_ms)
            filed = MOVED | WATCHED
        left_ms = state.stay.discharged_ms
        if left_ms is not None and any(
            time_ms > left_ms + _LEAVING_MS and CADENCES[variable] in (_SIGNAL, _SETTING) and status != RETRACTED
            for time_ms, variable, _, status, _ in event.readings
        ):
            self._start_afresh(left_ms + 1)
        return filed

    def _end_stay(self, event: Event, marks: list[Reading]) -> None:
        """Discharges and cancellations apply after the event's values."""
        state = self.state
        for time_ms, mark, _, status, _ in marks:
            stay = state.stay
            if (mark, time_ms) in state.cancelled or time_ms < stay.floor_ms:
                continue
            if status == RETRACTED:
                # A cancellation may carry its own time and not that of what it cancels.
                cancelled_ms = stay.admitted_ms if mark == _ADMITTED else stay.discharged_ms
                state.cancelled = [*state.cancelled, (mark, time_ms), (mark, cancelled_ms or time_ms)][
                    -_MOST_CANCELLED:
                ]
                if cancelled_ms is not None:
                    self._hear(event)
                    self._cancel(mark)
            elif mark == _DISCHARGED and stay.discharged_ms is None and not self._is_earlier_stay(time_ms):
                self._hear(event)
                self._discharge(time_ms)
                if stay.admitted_again_ms is not None and stay.admitted_again_ms >= time_ms:
                    self._start_afresh(min(stay.admitted_again_ms, time_ms + 1))
                    state.stay.admitted_ms = stay.admitted_again_ms
                    self.assess()

    def _is_earlier_stay(self, discharge_ms: int) -> bool:
        stay = self.state.stay
        return stay.admitted_ms is not None and (discharge_ms < stay.admitted_ms or discharge_ms == stay.floor_ms)

    def _cancel(self, mark: int) -> None:
        stay = self.state.stay
        if mark == _ADMITTED:
            self._discharge(stay.clock_ms)
            stay.admitted_ms = None
        else:
            stay.discharged_ms = None
            self.assess()

    def _discharge(self, time_ms: int) -> None:
        self.close_instant()
        self.state.stay.discharged_ms = time_ms
        self.assess("discharged")

    def _start_afresh(self, floor_ms: int) -> None:
        self.close_instant()
        old = self.state.stay
        self.window.drop_before(floor_ms)
        old.studies.drop_before(floor_ms)
        history = History(gases_due_ms=floor_ms, spo2_due_ms=floor_ms)
        location = old.location if old.location and old.location.time_ms >= floor_ms else None
        self.state.stay = Stay(
            old.number + 1, floor_ms, old.clock_ms, location=location, history=history, studies=old.studies
        )
        self.state.scored_slot = NEVER_MS
