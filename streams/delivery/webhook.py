"""POST alerts, signed as Standard Webhooks (standardwebhooks.com) has it."""

import asyncio
import base64
import hmac
import time
from importlib.metadata import version
from typing import Final

import httpx

from ardswatch.processors.errors import InputError
from ardswatch.processors.records import Alert
from ardswatch.streams.delivery.courier import Courier
from ardswatch.streams.delivery.paging import Told
from ardswatch.streams.delivery.receiver import NotDeliveredError
from ardswatch.streams.mllp.access import client_tls, is_loopback
from ardswatch.streams.service.context import Context
from ardswatch.streams.service.logs import describe
from ardswatch.streams.service.settings import Settings

TIMEOUT_S = 10.0
_SHORTEST_KEY_BYTES: Final = 16
_MOST_ANSWER_BYTES: Final = 1 << 16
_ABOUT_THE_ALERT: Final = (400, 409, 413, 422)


async def run(context: Context) -> None:
    settings = context.settings
    if not settings.webhook_url:
        return
    url, key = _checked_url(settings), signing_key(settings.webhook_secret or "")
    tls = await asyncio.to_thread(client_tls, settings.webhook_ca)
    # No redirects, and no proxy from the environment: patient data goes only where the setting says.
    async with httpx.AsyncClient(verify=tls, trust_env=False, timeout=None) as client:
        await Courier(context, Webhook(client, url, key)).run()


def signing_key(secret: str) -> bytes:
    """A secret that starts with `whsec_` is base64, as the standard's libraries expect. Any other is its own bytes."""
    try:
        key = base64.b64decode(f"{secret[6:]}==") if secret.startswith("whsec_") else secret.encode()
    except ValueError:
        raise InputError("--webhook-secret starts with whsec_, so the rest must be base64") from None
    if len(key) < _SHORTEST_KEY_BYTES:
        raise InputError(f"--webhook-url needs ARDSWATCH_WEBHOOK_SECRET, of at least {_SHORTEST_KEY_BYTES} bytes")
    return key


def signature(key: bytes, message_id: str, timestamp_s: int, body: bytes) -> str:
    digest = hmac.digest(key, f"{message_id}.{timestamp_s}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"


class Webhook:
    name = "webhook"
    at_once = 8

    def __init__(self, client: httpx.AsyncClient, url: httpx.URL, key: bytes) -> None:
        self._client, self._url, self._key = client, url, key
        self._headers = {"content-type": "application/json", "user-agent": f"ardswatch/{version('ardswatch')}"}

    async def send(self, alert: Alert, record: bytes, told: Told) -> None:
        now_s = int(time.time())
        headers = self._headers | {
            "webhook-id": alert.id,
            "webhook-timestamp": str(now_s),
            "webhook-signature": signature(self._key, alert.id, now_s, record),
        }
        try:
            async with (
                asyncio.timeout(TIMEOUT_S),
                self._client.stream("POST", self._url, content=record, headers=headers) as answer,
            ):
                async for _ in answer.aiter_raw():  # a connection is used again only once it has been read out
                    if answer.num_bytes_downloaded > _MOST_ANSWER_BYTES:
                        break
        except httpx.HTTPError as error:
            raise NotDeliveredError(_cause(error)) from None
        if not answer.is_success:
            raise NotDeliveredError(f"HTTP {answer.status_code}", refused=answer.status_code in _ABOUT_THE_ALERT)


def _cause(error: BaseException) -> str:
    """The innermost error says most, such as that a certificate is not trusted."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return describe(error)


def _checked_url(settings: Settings) -> httpx.URL:
    """Errors do not quote it, as it may hold a secret."""
    try:
        url = httpx.URL(settings.webhook_url.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise InputError("--webhook-url must be a URL that starts with https://")
    if url.scheme == "http" and not (is_loopback(url.host) or settings.webhook_allow_http):
        raise InputError("--webhook-url would send patient data in the clear: use https://, or --webhook-allow-http")
    return url
