import asyncio

import pytest

from ardswatch.processors.errors import InputError
from ardswatch.streams.roles import WORKER, Service
from support.kafka import eventually
from support.service import get, metric


@pytest.fixture
def service(monkeypatch):
    def register(run, **more):
        monkeypatch.setattr(f"support.service.{run.__name__}", run, raising=False)
        return Service(run.__name__, WORKER, f"support.service:{run.__name__}", **more)

    return register


@pytest.mark.parametrize("error", [RuntimeError, asyncio.CancelledError])
async def test_a_service_that_fails_is_restarted_and_counted(serve, service, error):
    starts = []

    async def flaky(context):
        starts.append(1)
        context.health.ready()
        if len(starts) == 1:
            raise error
        await asyncio.Event().wait()

    async with serve(services=[service(flaky)]) as process:
        await eventually(lambda: len(starts) == 2)
        url = process.context.addresses["http"]
        assert await metric(url, "ardswatch_service_restarts_total", service="flaky") == 1
        assert (await get(url, "/readyz")).json() == {"ok": True, "services": {"kafka": "ok", "flaky": "ok"}}


async def test_a_service_that_cannot_start_stops_the_process(serve, service):
    async def misconfigured(context):
        raise InputError("no such model")

    with pytest.raises(InputError, match="no such model"):
        async with serve(services=[service(misconfigured)]):
            pass


@pytest.mark.parametrize(("essential", "status"), [(True, 503), (False, 200)])
async def test_probes_fail_when_an_essential_service_is_stuck(serve, service, essential, status):
    async def hung(context):
        context.health.ready()
        context.health.beat(within_s=0)
        await asyncio.Event().wait()

    async with serve(services=[service(hung, essential=essential)]) as process:
        url = process.context.addresses["http"]
        for path in ("/healthz", "/readyz"):
            answer = await get(url, path)
            assert (answer.status_code, answer.json()["services"]["hung"]) == (status, "stuck")
        assert await metric(url, "ardswatch_service_up", service="hung") == 0


async def test_an_unknown_role_is_refused_with_the_choices(serve):
    with pytest.raises(InputError, match=r"unknown role 'wroker'.*worker"):
        async with serve("wroker"):
            pass
