"""Stands before every route of the HTTP server: checks the host, the origin and the user, and sets safe headers."""

import ipaddress
import logging
import time
from typing import Final, NamedTuple
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ardswatch.processors.errors import InputError
from ardswatch.streams.mllp.access import AllowList, is_loopback
from ardswatch.streams.service.settings import Settings
from ardswatch.streams.web.tokens import LONGEST_NAME, Tokens, User

LOCAL_USER: Final = User("local")
_PROBES = ("/healthz", "/readyz", "/metrics")
_PAGES = ("/", "/patient", "/openapi.json")  # the same for everyone: patients' data comes by later requests
_FORWARDING = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_SAFE_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]
_LOG_EVERY_S = 60
_log = logging.getLogger(__name__)


class _Refusal(NamedTuple):
    status: int
    reason: str


_UNKNOWN_HOST = _Refusal(403, "this server is not known by that name: add it with --http-name")
_OTHER_ORIGIN = _Refusal(403, "pages of other origins may not use this server")
_NO_USER = _Refusal(401, "sign in: this needs a valid token, or a user named by the trusted proxy")
_NOT_LOCAL = _Refusal(403, "users on other hosts need --http-tokens or --http-proxy-from")
_NO_FHIR_TOKEN = _Refusal(403, "FHIR senders need --fhir-token on a server that others can reach")


def has_authentication(settings: Settings) -> bool:
    return bool(settings.http_tokens or settings.http_token or settings.http_proxy_from)


def require_authentication(settings: Settings) -> None:
    if not is_loopback(settings.http_host) and not has_authentication(settings):
        raise InputError(
            f"the board on {settings.http_host or 'all addresses'} needs authentication: "
            "give --http-tokens (see `ardswatch token`) or --http-proxy-from"
        )


class Guard:
    """A route that is not listed as open needs a user, whom it finds in `request.user`."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._tokens = Tokens(settings.http_tokens, settings.http_token)
        self._proxies = AllowList(settings.http_proxy_from)
        self._user_header = settings.http_user_header
        self._names = {"localhost", *(_host_name(name) for name in settings.http_name)} - {""}
        self._is_local = is_loopback(settings.http_host)
        self._has_authentication = has_authentication(settings)
        self._has_fhir_token = bool(settings.fhir_token)
        self._logged_s: dict[_Refusal, float] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_SAFE_HEADERS]
            await send(message)

        refusal = self._check(scope, Headers(scope=scope))
        if refusal is None:
            return await self._app(scope, receive, send_safely)
        if time.monotonic() - self._logged_s.get(refusal, -_LOG_EVERY_S) >= _LOG_EVERY_S:
            self._logged_s[refusal] = time.monotonic()
            _log.warning("refused an HTTP request", extra={"reason": refusal.reason, "from": scope["client"][0]})
        challenge = {"WWW-Authenticate": "Bearer"} if refusal is _NO_USER else None
        return await JSONResponse({"detail": refusal.reason}, refusal.status, challenge)(scope, receive, send_safely)

    def _check(self, scope: Scope, headers: Headers) -> _Refusal | None:
        path = scope["path"]
        is_page = scope.get("method") in ("GET", "HEAD") and (path in _PAGES or path.startswith("/static/"))
        is_fhir = path == "/fhir" or path.startswith("/fhir/")
        if _is_cross_origin(headers) and not (is_page and headers.get("sec-fetch-dest", "document") == "document"):
            return _OTHER_ORIGIN
        # A page that points a name of its own at this address is of the same origin, but it knows no token.
        needs_token = self._has_fhir_token if is_fhir else bool(self._tokens) and not self._proxies
        if not (needs_token or self._knows_host(headers) or (path in _PROBES and not self._is_local)):
            return _UNKNOWN_HOST
        if is_page or path in _PROBES or (is_fhir and self._has_fhir_token):
            return None
        if self._has_authentication:
            if is_fhir:
                return _NO_FHIR_TOKEN
            scope["user"] = self._user(scope, headers)
            return None if scope["user"] else _NO_USER
        if not self._is_local or any(name in headers for name in _FORWARDING):
            return _NO_FHIR_TOKEN if is_fhir else _NOT_LOCAL
        scope["user"] = LOCAL_USER
        return None

    def _knows_host(self, headers: Headers) -> bool:
        name = _host_name(headers.get("host", ""))
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return name in self._names
        return True

    def _user(self, scope: Scope, headers: Headers) -> User | None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and (user := self._tokens.user_of(token.strip())):
            return user
        if self._proxies and self._proxies.admits(scope["client"][0]):
            names = headers.getlist(self._user_header)  # of two, one may be the client's own
            if len(names) == 1 and 0 < len(names[0]) <= LONGEST_NAME:
                return User(names[0].encode("latin-1").decode(errors="replace"))
        return None


def _is_cross_origin(headers: Headers) -> bool:
    """Browsers say so themselves over HTTPS and on loopback. Elsewhere they name the origin of a write."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != headers.get("host", "?").lower()


def _host_name(text: str) -> str:
    """
    >>> _host_name("Board.example.org.:8080"), _host_name("https://[::1]/"), _host_name("[")
    ('board.example.org', '::1', '')
    """
    try:
        return (urlsplit(text if "://" in text else f"//{text}").hostname or "").rstrip(".")
    except ValueError:
        return ""
