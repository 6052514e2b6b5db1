"""Start the service, subscribe to its alerts, and send it the demo's stays and films."""

import asyncio
import time
import webbrowser
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import click
import msgspec

from ardswatch.models.film.scorer import FilmScorer
from ardswatch.processors.errors import InputError
from ardswatch.processors.events import Event, Location
from ardswatch.processors.records import Alert
from ardswatch.processors.times import HOUR_MS, MINUTE_MS, to_ms
from ardswatch.streams.demo import staged
from ardswatch.streams.demo.summary import summarise
from ardswatch.streams.demo_stays import DEMO_STAYS
from ardswatch.streams.imaging.agent import films_drained
from ardswatch.streams.imaging.staging import DEMO_FILM, send_film, staged_dicom
from ardswatch.streams.kafka.topics import ALERTS
from ardswatch.streams.mllp.client import MllpClient
from ardswatch.streams.replay import interleave, replay, to_mllp
from ardswatch.streams.service.process import Process, running
from ardswatch.streams.service.settings import Settings
from ardswatch.streams.tables import read_stays

_FILM_PATIENCE_S = 90
_COLOURS = {"early_warning": "yellow", "oxygenation": "magenta", "ards": "red", "ventilation": "cyan"}


@dataclass
class _Subscriber:
    """Reads `ards.alerts` as any subscriber would, and prints each alert once."""

    process: Process
    admitted_ms: dict[str, int]
    alerts: dict[str, Alert] = field(default_factory=dict)

    async def follow(self) -> None:
        async with self.process.context.cluster.consumer(ALERTS) as consumer:
            async for record in consumer:
                self._show(record.value)

    async def catch_up(self) -> None:
        await self.process.drained()
        async for record in self.process.context.cluster.read(ALERTS):
            self._show(record.value)

    def _show(self, value: bytes) -> None:
        alert = msgspec.json.decode(value, type=Alert)
        if self.alerts.setdefault(alert.id, alert) is not alert:
            return
        hour = (to_ms(alert.time) - self.admitted_ms.get(alert.patient, to_ms(alert.time))) / HOUR_MS
        where = alert.patient if alert.authority == staged.AUTHORITY else f"bed {alert.bed}"
        what = f"{alert.kind} {alert.phase}"
        line = f"{where:<9} hour {hour:5.1f}  {what:<20}  {alert.summary}"
        opening = alert.phase in ("start", "escalate")
        click.secho(line, fg=_COLOURS[alert.kind] if opening else None, dim=not opening)


async def run_demo(settings: Settings, films: Sequence[Path], speed: float, exit_when_done: bool, browse: bool) -> None:
    _say("Starting Kafka, the agents and the listeners. Research software: not for the care of patients.")
    stays = _in_beds(list(read_stays(DEMO_STAYS)))
    spans_ms = {stay[0].patient: (stay[0].known_ms, stay[-1].known_ms) for stay in stays}
    async with running(settings) as process:
        addresses = process.context.addresses
        _say(f"Ward board at {addresses['http']}, MLLP at {addresses['mllp']}, Kafka at {addresses['kafka']}.")
        if browse:
            asyncio.get_running_loop().run_in_executor(None, webbrowser.open, addresses["http"])
        subscriber = _Subscriber(process, {patient: span[0] for patient, span in spans_ms.items()})
        following = asyncio.create_task(subscriber.follow())
        try:
            _say(f"Replaying {len(stays)} real stays of the MIMIC-IV demo (ODbL), which the model has never seen.")
            await process.until(asyncio.gather(_send(process, stays, speed), _stage(process, subscriber, films)))
            await subscriber.catch_up()
            click.echo(f"\nSummary of the real stays\n{summarise(subscriber.alerts.values(), spans_ms)}")
            click.echo("An onset is Berlin's oxygenation criterion alone. So few stays measure no accuracy.")
            if not exit_when_done:
                _say(f"The service and its board at {addresses['http']} run on. Ctrl-C stops them.")
                await process.until(following)
        finally:
            following.cancel()
            await asyncio.wait([following])


def _say(text: str) -> None:
    click.secho(text, err=True, bold=True)


def _in_beds(stays: list[list[Event]]) -> list[list[Event]]:
    for bed, stay in enumerate(stays, 1):
        stay[0].notices += (Location(stay[0].known_ms, "ICU", str(bed)),)
    return stays


async def _send(process: Process, stays: list[list[Event]], speed: float) -> None:
    async with to_mllp(*_mllp_address(process)) as send:
        await replay(interleave(stays, len(stays)), send, speed)


def _mllp_address(process: Process) -> tuple[str, int]:
    host, _, port = process.context.addresses["mllp"].rpartition(":")
    return host, int(port)


async def _stage(process: Process, subscriber: _Subscriber, films: Sequence[Path]) -> None:
    """One invented patient for each film. The report is written for the demo's own film, so others get none."""
    film_ms = int(time.time() // 60) * MINUTE_MS
    screen = await asyncio.to_thread(FilmScorer) if films else None
    for number, film in enumerate(films or [DEMO_FILM], 1):
        patient, accession = f"STAGED-{number}", f"STAGED{number}"
        try:
            if screen:  # the service would refuse it too, but only into the dead letters
                await asyncio.to_thread(screen.score, film)
        except InputError as refusal:
            _say(f"{film.name} is refused: {refusal}")
            continue
        stay = staged.staged_stay(patient, film_ms)
        subscriber.admitted_ms[patient] = stay[0].known_ms
        report = "" if films else ", then an invented report, which replaces the film model's finding"
        _say(f"{patient} is invented. It gets someone else's film ({film.name}) by DICOM{report}.")
        await _send(process, [stay], speed=0)
        await process.drained()
        dicom = await asyncio.to_thread(
            staged_dicom, film, patient=patient, authority=staged.AUTHORITY, time_ms=film_ms, accession=accession
        )
        await asyncio.to_thread(send_film, dicom, process.context.addresses["dicom"])
        try:
            async with asyncio.timeout(_FILM_PATIENCE_S):
                await films_drained(process.context.cluster)
        except TimeoutError:
            _say(f"{patient}'s film has not been scored yet. It waits in Kafka.")
        if not films:
            async with MllpClient(*_mllp_address(process)) as client:
                await client.send(staged.staged_report(patient, accession, film_ms))
