"""Send alerts to the hospital's alarm system over MLLP."""

import time
from urllib.parse import urlsplit

from ardswatch.processors.errors import InputError
from ardswatch.processors.records import Alert
from ardswatch.streams.delivery.courier import Courier
from ardswatch.streams.delivery.paging import Told
from ardswatch.streams.delivery.r40 import report_alert
from ardswatch.streams.delivery.receiver import NotDeliveredError
from ardswatch.streams.mllp.access import client_tls
from ardswatch.streams.mllp.client import MllpClient
from ardswatch.streams.service.context import Context
from ardswatch.streams.service.settings import Settings

TIMEOUT_S = 10.0


async def run(context: Context) -> None:
    settings = context.settings
    if settings.alarm_url:
        async with _client(settings) as client:
            await Courier(context, AlarmSystem(client, settings.alarm_application, settings.alarm_facility)).run()


class AlarmSystem:
    name = "alarm"
    at_once = 1

    def __init__(self, client: MllpClient, application: str, facility: str) -> None:
        self._client, self._application, self._facility = client, application, facility

    async def send(self, alert: Alert, record: bytes, told: Told) -> None:
        ack = await self._client.send(
            report_alert(alert, told, int(time.time()) * 1000, self._application, self._facility)
        )
        if not ack.accepted:  # its text may quote the message
            code = ack.code if ack.code in ("AE", "AR", "CE", "CR") else "an unknown code"
            raise NotDeliveredError(f"the alarm system answered {code}", refused=not ack.retry)


def _client(settings: Settings) -> MllpClient:
    try:
        url = urlsplit(settings.alarm_url.strip())
        host, port = url.hostname, url.port
    except ValueError:
        host = port = None
    if not (host and port and url.scheme in ("mllp", "mllps")):
        raise InputError("--alarm-url must be mllp://HOST:PORT, or mllps://HOST:PORT for TLS")
    files = settings.alarm_ca, settings.alarm_cert, settings.alarm_key
    if url.scheme == "mllp" and any(files):
        raise InputError("--alarm-ca, --alarm-cert and --alarm-key need an --alarm-url that starts with mllps://")
    return MllpClient(host, port, tls=client_tls(*files) if url.scheme == "mllps" else None, timeout_s=TIMEOUT_S)
