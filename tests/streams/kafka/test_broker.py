import functools
import http.server
import socket
import threading

import psutil
import pytest

from ardswatch.processors.errors import InputError
from ardswatch.streams.kafka import jars
from ardswatch.streams.kafka.broker import Broker


def test_the_broker_listens_on_loopback_only(broker):
    listening = [each for each in psutil.Process(broker.process.pid).net_connections() if each.status == "LISTEN"]
    assert {each.laddr.ip for each in listening} == {"127.0.0.1"}


def test_a_port_that_is_taken_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="is in use"):
        Broker(tmp_path, taken.getsockname()[1]).launch()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A Maven repository with one pinned jar."""
    jar = tmp_path / "maven/org/example/tool/1.0/tool-1.0.jar"
    jar.parent.mkdir(parents=True)
    jar.write_bytes(b"classes")
    (tmp_path / "pins").write_text(f"org.example:tool:1.0 7 {jars._sha256(jar)}\n")
    monkeypatch.setattr(jars, "_PINS", tmp_path / "pins")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "maven")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", jar
        server.shutdown()


def test_jars_are_downloaded_once(tmp_path, mirror):
    url, jar = mirror
    (cached,) = jars.broker_jars(url, tmp_path / "cache")
    jar.unlink()
    assert jars.broker_jars(url, tmp_path / "cache") == [cached]
    assert cached.read_bytes() == b"classes"


@pytest.mark.parametrize(("content", "cause"), [(b"cut sh", "expected checksum"), (None, "--maven-repository")])
def test_a_failed_download_is_explained_and_leaves_nothing(tmp_path, mirror, content, cause):
    url, jar = mirror
    jar.write_bytes(content) if content else jar.unlink()
    with pytest.raises(InputError, match=cause):
        jars.broker_jars(url, tmp_path / "cache")
    assert list((tmp_path / "cache").iterdir()) == []
