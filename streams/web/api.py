"""The routes of the HTTP API. Each one that gives patients' data records that it did."""

import asyncio
import sqlite3
import uuid
from collections.abc import Callable, Coroutine, Iterable
from typing import Annotated, Any, Final, Literal

import msgspec
from aiokafka.errors import KafkaError
from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request, Response
from fastapi.routing import APIRoute

from ardswatch.processors.actions import Action
from ardswatch.processors.times import MINUTE_MS
from ardswatch.streams.clock import wall_ms
from ardswatch.streams.kafka.cluster import KafkaUnavailableError
from ardswatch.streams.web import fhir, history
from ardswatch.streams.web.audit import AuditBacklogError, Deed, Subject, Visitor
from ardswatch.streams.web.board import Board
from ardswatch.streams.web.bodies import Alerts, PatientInFull, Patients, Receipt, Wish
from ardswatch.streams.web.census import Chart, chart_id
from ardswatch.streams.web.openapi import gives, takes
from ardswatch.streams.web.ranking import Need, Patient, count_needs

MOST_IN_A_PAGE: Final = 20_000
_ROWS_IN_A_TURN: Final = 50
_MOST_BODY_BYTES: Final = 4096
_BODY_TIMEOUT_S: Final = 10
_encode = msgspec.json.Encoder().encode
_subject_of = msgspec.json.Decoder(Subject).decode


class _Route(APIRoute):
    """Answers 503 for whatever a later try may not meet."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_outages(request: Request) -> Response:
            try:
                return await handle(request)
            except (KafkaUnavailableError, KafkaError, TimeoutError, AuditBacklogError):
                raise HTTPException(503, "Kafka is not answering: try again", {"Retry-After": "5"}) from None
            except sqlite3.Error:
                raise HTTPException(503, "the history cannot be read now: try again", {"Retry-After": "5"}) from None

        return handle_outages


router = APIRouter(prefix="/api/v1", route_class=_Route)


async def _board(request: Request) -> Board:
    board: Board = request.app.state.board
    return board


TheBoard = Annotated[Board, Depends(_board)]


async def _chart(
    board: TheBoard,
    patient: Annotated[str, Path(description="A row's `id`, or the hospital's identifier of the patient.")],
    authority: Annotated[str | None, Query(description="Who assigned that identifier, if several did.")] = None,
) -> Chart:
    charts = board.census.charts
    if authority is not None:
        found = [charts.get(chart_id(patient, authority))]
    elif patient in charts:
        found = [charts[patient]]
    else:
        found = [chart for chart in charts.values() if chart.risk and chart.risk.patient == patient]
    if len(found) > 1:
        raise HTTPException(409, "several authorities have assigned this identifier: add ?authority=")
    if found and found[0] and found[0].risk:
        return found[0]
    if board.follower.is_loading:
        raise HTTPException(503, "the board is still loading: try again", {"Retry-After": "5"})
    raise HTTPException(404, "no such patient has been scored in the last 96 hours")


TheChart = Annotated[Chart, Depends(_chart)]


def _json(content: object, status: int = 200, media_type: str = "application/json") -> Response:
    return Response(_encode(content), status, media_type=media_type)


def _visitor(request: Request) -> Visitor:
    return Visitor(request.user.name, request.client.host if request.client else "")


def _subject(chart: Chart) -> Subject:
    assert chart.risk is not None
    return Subject(chart.risk.patient, chart.risk.authority)


def _audit(request: Request, resource: str, patients: Iterable[Subject]) -> None:
    request.app.state.board.audit.read(_visitor(request), resource, patients)


@router.get("/patients", **gives(Patients))
async def list_patients(
    request: Request,
    board: TheBoard,
    unit: Annotated[str | None, Query(description="Empty for patients whose unit is not known.")] = None,
    search: Annotated[str, Query(description="Part of an identifier or of a bed's name.")] = "",
    need: Annotated[Need | None, Query(description="Patients who have left are listed only if asked for.")] = None,
    limit: Annotated[int, Query(ge=0, le=MOST_IN_A_PAGE)] = MOST_IN_A_PAGE,
    offset: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    """The patients, in order of need."""
    setting = board.setting(request.user)  # first, or a partial list could pass for one that has finished loading
    rows, units = board.ranking.rows(wall_ms()), dict[str, int]()
    for row in rows:
        if row.need != "left":
            units[row.unit] = units.get(row.unit, 0) + (row.need == "alert")
    if unit is not None:
        rows = [row for row in rows if row.unit.casefold() == unit.strip().casefold()]
    if words := search.strip().casefold():
        rows = [row for row in rows if words in row.words]
    needs = count_needs(rows)
    rows = [row for row in rows if row.need == need or (need is None and row.need != "left")]
    page = rows[offset : offset + limit]
    _audit(request, "patients", [row.subject for row in page])
    encoded: Any = []
    for start in range(0, len(page), _ROWS_IN_A_TURN):  # alerts may be passing through this event loop
        encoded += [row.json for row in page[start : start + _ROWS_IN_A_TURN]]
        await asyncio.sleep(0)
    return _json(Patients(*setting, dict(sorted(units.items())), needs, len(rows), encoded))


@router.get("/patients/{patient}", **gives(PatientInFull))
async def get_patient(request: Request, board: TheBoard, chart: TheChart) -> Response:
    """One patient, with the reasons for the risk and the chest imaging."""
    _audit(request, "patient", [_subject(chart)])
    return _json(board.in_full(chart, request.user))


@router.get("/patients/{patient}/risks", **gives(list[history.PastRisk]))
async def list_risks(request: Request, board: TheBoard, chart: TheChart) -> Response:
    """The risks of the patient's last 96 hours, oldest first."""
    _audit(request, "risks", [_subject(chart)])
    await board.follower.save()
    return _json(await history.risks(board.store, chart.id))


@router.get("/patients/{patient}/measurements", **gives(dict[str, history.Series]))
async def list_measurements(request: Request, board: TheBoard, chart: TheChart) -> Response:
    """P/F, S/F, FiO2, PEEP and the vital signs of the patient's last 96 hours."""
    _audit(request, "measurements", [_subject(chart)])
    await board.follower.save()
    return _json(await history.measurements(board.store, chart.id, board.engine.rules.altitude_m))


Limit = Annotated[int, Query(ge=1, le=1000)]
Before = Annotated[int | None, Query(ge=1, le=2**62, description="The `next` of the previous page.")]


@router.get("/patients/{patient}/alerts", **gives(Alerts))
async def list_patient_alerts(
    request: Request, board: TheBoard, chart: TheChart, limit: Limit = 200, before: Before = None
) -> Response:
    """The patient's alerts, newest first."""
    return await _alerts(request, board, chart.id, limit, before)


@router.get("/alerts", **gives(Alerts))
async def list_alerts(request: Request, board: TheBoard, limit: Limit = 200, before: Before = None) -> Response:
    """Everyone's alerts, the last to arrive first. Those that are open now are in the rows of `/patients`."""
    return await _alerts(request, board, None, limit, before)


async def _alerts(request: Request, board: Board, chart: str | None, limit: int, before: int | None) -> Response:
    await board.follower.save()
    found = await history.alerts(board.store, chart, limit + 1, before)
    encoded: Any = [alert for _, alert in found[:limit]]
    _audit(request, "alerts", map(_subject_of, encoded))
    return _json(Alerts(encoded, found[limit - 1][0] if len(found) > limit else None))


@router.get("/patients/{patient}/risk-assessment", **gives(dict[str, Any], media_type=fhir.MEDIA_TYPE))
async def get_risk_assessment(request: Request, board: TheBoard, chart: TheChart) -> Response:
    """The latest risk as a FHIR R4 RiskAssessment."""
    _audit(request, "risk-assessment", [_subject(chart)])
    row = board.ranking.row(chart, wall_ms())
    return _json(fhir.risk_assessment(row.patient, row.drivers), media_type=fhir.MEDIA_TYPE)


@router.get("/patients/{patient}/films/{picture}", **gives(bytes, media_type="image/png"))
async def get_film(
    request: Request,
    board: TheBoard,
    chart: TheChart,
    picture: Annotated[str, Path(description="The `picture` of one of the patient's studies.")],
    view: Literal["plain", "heatmap"] = "plain",
) -> Response:
    """A small picture of the lungs on a film, for orientation and not for diagnosis."""
    preview = await board.previews.get(picture) if picture in board.pictures(chart) else None
    if preview is None:
        raise HTTPException(404, "the patient has no such film, or its picture is no longer kept")
    _audit(request, "film", [_subject(chart)])
    png = preview.png if view == "plain" else await asyncio.to_thread(preview.heatmap_png)
    return Response(png, media_type="image/png")


@router.post("/patients/{patient}/actions", **gives(Receipt, 202), **takes(Wish))
async def act(request: Request, board: TheBoard, chart: TheChart) -> Response:
    """Acknowledge an alert, snooze the patient's alerts, record a verdict, or lift a snooze or a verdict."""
    if not request.user.may_act:
        raise HTTPException(403, "this token is read-only")
    wish = await _wish(request)
    patient = board.ranking.row(chart, wall_ms()).patient
    episode = _check(wish, patient)
    lifts = patient.review.kind if wish.kind == "clear" and patient.review else None
    deed = Deed(uuid.uuid4().hex, wish.kind, wish.alert, wish.minutes, board.onset(chart), lifts)
    visitor, subject = _visitor(request), _subject(chart)
    snooze_ms = (wish.minutes or 0) * MINUTE_MS
    try:  # the audit comes first, so that no action takes effect without its record
        await board.audit.action(visitor, subject, deed)
        await board.publish_action(
            Action(deed.id, subject.patient, subject.authority, wish.kind, visitor.user, wall_ms(), episode, snooze_ms)
        )
    except KafkaUnavailableError:
        board.audit.failed_action(visitor, subject, deed)
        raise
    return _json(Receipt(deed.id), 202)


async def _wish(request: Request) -> Wish:
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Content-Type must be application/json")  # which a form on another site cannot send
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or int(length) > _MOST_BODY_BYTES:
        raise HTTPException(413 if length else 411, f"Content-Length must be {_MOST_BODY_BYTES} or less")
    try:
        async with asyncio.timeout(_BODY_TIMEOUT_S):
            return msgspec.json.decode(await request.body(), type=Wish)
    except TimeoutError:
        raise HTTPException(408, "the body did not arrive") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise HTTPException(422, str(error)) from None


def _check(wish: Wish, patient: Patient) -> str:
    """Refuse what would have no effect, or not the one that the user saw. Gives the episode to acknowledge."""
    if (wish.kind == "snooze") != (wish.minutes is not None):
        raise HTTPException(422, "`minutes` goes with `snooze`, and only with that")
    if (wish.kind == "acknowledge") != (wish.alert is not None):
        raise HTTPException(422, "`alert` goes with `acknowledge`, and only with that")
    if patient.need == "left" and wish.kind in ("acknowledge", "snooze"):
        raise HTTPException(409, "the patient has left")
    if wish.alert is None:
        return ""
    for alert in patient.alerts:
        if alert.id == wish.alert:
            return alert.episode
    raise HTTPException(409, "that alert has ended or been followed by another: look at the patient again")
