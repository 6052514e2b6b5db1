import httpx
import pytest
from click.testing import CliRunner
from fastapi import FastAPI, Request

from ardswatch.cli.main import build
from ardswatch.processors.errors import InputError
from ardswatch.streams.service.settings import make_settings
from ardswatch.streams.web import tokens
from ardswatch.streams.web.guard import Guard, require_authentication

TOKEN = "a-token-of-some-length"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
WITH_TOKEN = {"http_host": "0.0.0.0", "http_token": [f"ada:{TOKEN}"]}
WITH_PROXY = {"http_host": "0.0.0.0", "http_proxy_from": ["10.0.0.5"], "http_name": ["https://Board.test/"]}
NAMED = {"Host": "board.test", "X-Forwarded-User": "ada"}

app = FastAPI()


@app.api_route("/{path:path}", methods=["GET", "POST"])
async def whoever(request: Request):
    return request.scope.get("user")


async def ask(guard, path="/api/v1/patients", headers=None, peer="127.0.0.1", method="GET"):
    """Straight into the application: no socket is opened."""
    async with httpx.AsyncClient(transport=httpx.ASGITransport(guard, client=(peer, 1))) as client:
        return await client.request(method, f"http://127.0.0.1:8080{path}", headers=headers)


def guard(**settings):
    return Guard(app, make_settings(**settings))


@pytest.mark.parametrize(
    ("settings", "headers", "peer", "status"),
    [
        ({}, {}, "127.0.0.1", 200),
        ({}, {"Host": "LocalHost:8080"}, "127.0.0.1", 200),
        ({}, {"Host": "[::1]:8080"}, "::1", 200),
        ({}, {"Origin": "http://127.0.0.1:8080"}, "127.0.0.1", 200),
        ({}, {"Host": "other.test:8080", "Sec-Fetch-Site": "same-origin"}, "127.0.0.1", 403),
        ({}, {"Host": "127.0.0.1.other.test"}, "127.0.0.1", 403),
        ({}, {"Origin": "http://127.0.0.1:3000"}, "127.0.0.1", 403),
        ({}, {"Origin": "null"}, "127.0.0.1", 403),
        ({}, {"Sec-Fetch-Site": "same-site"}, "127.0.0.1", 403),
        ({}, {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, "127.0.0.1", 403),
        ({}, {"X-Forwarded-For": "10.0.0.9"}, "127.0.0.1", 403),
        ({"http_host": "0.0.0.0"}, {}, "127.0.0.1", 403),
        (WITH_TOKEN, {}, "127.0.0.1", 401),
        (WITH_TOKEN, {"Authorization": f"Bearer {TOKEN}x"}, "10.0.0.9", 401),
        (WITH_TOKEN, {"Authorization": b"Bearer \xff"}, "10.0.0.9", 401),
        (WITH_TOKEN, {"X-Forwarded-User": "ada"}, "127.0.0.1", 401),
        (WITH_TOKEN, BEARER | {"Host": "board.test"}, "10.0.0.9", 200),
        (WITH_TOKEN, BEARER | {"Origin": "https://other.test"}, "10.0.0.9", 403),
        (WITH_PROXY, NAMED, "10.0.0.5", 200),
        (WITH_PROXY, NAMED | {"X-Forwarded-For": "10.0.0.5"}, "10.0.0.9", 401),
        (WITH_PROXY, {"Host": "board.test"}, "10.0.0.5", 401),
        (WITH_PROXY, [*NAMED.items(), ("X-Forwarded-User", "eve")], "10.0.0.5", 401),
        (WITH_PROXY, NAMED | {"Host": "other.test"}, "10.0.0.5", 403),
        (WITH_PROXY, NAMED | {"Sec-Fetch-Site": "cross-site"}, "10.0.0.5", 403),
    ],
)
@pytest.mark.parametrize("method", ["GET", "POST"])
async def test_who_may_use_the_api(settings, headers, peer, status, method):
    answer = await ask(guard(**settings), headers=headers, peer=peer, method=method)
    assert answer.status_code == status
    assert "frame-ancestors 'none'" in answer.headers["content-security-policy"]
    assert answer.headers["cache-control"] == "no-store"
    if status == 200:
        assert answer.json()[0] == ("ada" if settings else "local")


@pytest.mark.parametrize(
    ("settings", "headers", "status"),
    [
        ({}, {}, 200),
        ({}, {"Origin": "https://other.test"}, 403),
        ({}, {"Host": "other.test"}, 403),
        ({"http_token": [f"ada:{TOKEN}"]}, BEARER, 403),
        ({"http_proxy_from": ["127.0.0.1"]}, {"X-Forwarded-User": "ada"}, 403),
        (WITH_PROXY | {"fhir_token": TOKEN}, {"Host": "any.test"}, 200),  # the gateway checks that token itself
    ],
)
async def test_fhir_is_never_open_on_a_server_that_others_can_reach(settings, headers, status):
    assert (await ask(guard(**settings), "/fhir/Observation", headers, method="POST")).status_code == status


async def test_only_probes_and_empty_pages_are_open():
    closed = guard(**WITH_TOKEN)
    for path in ("/healthz", "/metrics", "/", "/static/board.js"):
        assert (await ask(closed, path, {"Host": "pod.test"}, "10.0.0.9")).status_code == 200
    assert (await ask(closed, "/a-route-added-later")).status_code == 401
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert (await ask(closed, "/patient", link)).status_code == 200
    assert (await ask(closed, "/patient", link | {"Sec-Fetch-Dest": "iframe"})).status_code == 403


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "10.0.0.7", "board.test"])
def test_other_addresses_need_authentication(host):
    with pytest.raises(InputError, match="--http-tokens"):
        require_authentication(make_settings(http_host=host))
    require_authentication(make_settings(**WITH_TOKEN | {"http_host": host}))


async def test_tokens_are_issued_and_revoked_while_the_service_runs(tmp_path):
    file = tmp_path / "tokens.json"

    def token(*arguments):
        done = CliRunner().invoke(build(), ["token", *arguments, f"--http-tokens={file}"], catch_exceptions=False)
        return {"Authorization": f"Bearer {done.stdout.strip()}"}

    ada = token("Dr Adá")
    running = guard(http_tokens=file)
    wall = token("wall", "--read-only")
    assert (await ask(running, headers=ada)).json() == ["Dr Adá", True]
    assert (await ask(running, headers=wall)).json() == ["wall", False]
    assert ada["Authorization"][7:] not in file.read_text() and file.stat().st_mode & 0o077 == 0
    token("Dr Adá", "--revoke")
    assert (await ask(running, headers=ada)).status_code == 401
    file.write_text("{")
    assert (await ask(running, headers=wall)).status_code == 401


@pytest.mark.parametrize(("text", "cause"), [("ada secret", "not a file from"), ('{"format": 2, "users": 1}', "newer")])
def test_a_bad_tokens_file_is_refused(tmp_path, text, cause):
    (tmp_path / "tokens").write_text(text)
    with pytest.raises(InputError, match=cause):
        tokens.Tokens(tmp_path / "tokens")
    with pytest.raises(InputError, match="NAME:TOKEN"):
        tokens.Tokens(None, ["ada:short"])
