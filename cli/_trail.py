"""Read the audit trail, for the commands that export it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ardswatch.streams.web.audit import AuditRecord


def for_each_record(kafka_options: dict[str, Any], take: Callable[["AuditRecord"], object]) -> None:
    import asyncio

    from ardswatch.streams.roles.board import AUDIT
    from ardswatch.streams.service import logs
    from ardswatch.streams.service.embedded import running_cluster
    from ardswatch.streams.service.settings import Settings
    from ardswatch.streams.web.audit import read_trail

    logs.configure("error")
    cluster = running_cluster(Settings(**kafka_options))
    cluster.find_topics([AUDIT])

    async def read() -> None:
        async for record in read_trail(cluster):
            take(record)

    asyncio.run(read())
