"""The `board` service."""

import asyncio
import logging

from prometheus_client import Gauge

from ardswatch.models.engine import Engine
from ardswatch.streams.mllp.access import is_loopback
from ardswatch.streams.service.context import Context
from ardswatch.streams.web import api
from ardswatch.streams.web.board import Board
from ardswatch.streams.web.guard import require_authentication
from ardswatch.streams.web.pages import pages_router

_log = logging.getLogger(__name__)


async def run(context: Context) -> None:
    board: Board = getattr(context.app.state, "board", None) or await _set_up(context)
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(board.pulse.run())
            await board.follower.run(context.health)
    except BaseExceptionGroup as failures:
        raise failures.exceptions[0] from None
    finally:
        await board.audit.finish()


async def _set_up(context: Context) -> Board:
    settings = context.settings
    require_authentication(settings)
    if not (is_loopback(settings.http_host) or settings.http_cert or settings.http_proxy_from):
        _log.warning("tokens and patient data cross the network unencrypted: give --http-cert, or put TLS in front")
    engine: Engine = settings.engine or Engine()
    await asyncio.to_thread(lambda: engine.bundle.warm_up())
    pages = await asyncio.to_thread(pages_router)
    context.app.state.board = board = Board(context, engine)
    context.app.include_router(api.router)
    context.app.include_router(pages)
    context.metrics.get(
        Gauge, "board_patients", "Patients whom the board holds, with those who have left."
    ).set_function(lambda: len(board.census.charts))
    return board
