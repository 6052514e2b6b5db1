import socket
import struct
from contextlib import ExitStack, closing

import numpy as np
import trustme

from ardswatch.streams.imaging import receiver
from ardswatch.streams.imaging.receiver import SUCCESS, Answer, Receiver
from ardswatch.streams.mllp.access import AllowList, server_tls
from support.films import dcmtk, dicom_file, storescu
from support.kafka import eventually


class Listening(Receiver):
    def __init__(self, allow=(), tls=None):
        self.files, self.causes = [], []
        super().__init__(("127.0.0.1", 0), self.take, allowed=AllowList(allow), tls=tls, turned_away=self.causes.append)
        self.address = "{}:{}".format(*self.server_address)

    def take(self, data, sender):
        self.files.append((data, sender))
        return Answer(SUCCESS)

    def echoes(self, *options):
        return dcmtk("echoscu", *options, *self.server_address).returncode == 0


def test_the_senders_own_encoding_is_taken_even_when_it_offers_others_with_it(tmp_path, chest):
    (tmp_path / "plain.dcm").write_bytes(dicom_file(chest))
    dcmtk("dcmcjpls", tmp_path / "plain.dcm", tmp_path / "packed.dcm")
    with closing(Listening()) as server:
        assert server.echoes()
        done = storescu(server.address, tmp_path, (tmp_path / "packed.dcm").read_bytes(), "-xt", "+C", "-aet", "CR7")
    ((data, sender),) = server.files
    assert done.returncode == 0 and sender == "CR7" and b"1.2.840.10008.1.2.4.80" in data[:400]


def test_the_allow_list():
    with closing(Listening(["10.0.0.0/8"])) as server:
        assert not server.echoes()
    assert server.causes == ["not_allowed"]
    with closing(Listening(["127.0.0.1"])) as server:
        assert server.echoes()


def test_client_certificates_and_a_client_that_never_speaks(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca")
    for name, issuer in (("server", authority), ("known", authority), ("stranger", trustme.CA())):
        issuer.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / name)
    tls = server_tls(tmp_path / "server", None, tmp_path / "ca")
    with closing(Listening(tls=tls)) as server, socket.create_connection(server.server_address):
        admitted = [
            server.echoes("-ta", 5, "+tls", tmp_path / name, tmp_path / name, "+cf", tmp_path / "ca")
            for name in ("known", "stranger")
        ]
        assert admitted == [True, False]
        assert not server.echoes()


def test_oversized_packets_and_files_are_cut_off(tmp_path, monkeypatch):
    monkeypatch.setattr(receiver, "MAX_FILE_BYTES", 2**20)
    with closing(Listening()) as server:
        with socket.create_connection(server.server_address, 20) as connection:
            connection.sendall(struct.pack(">BBL", 1, 0, 2**31))
            assert connection.recv(100) == b""
        assert storescu(server.address, tmp_path, dicom_file(np.ones((1500, 1500), np.uint16))).returncode != 0
        assert server.causes == ["too_large"] * 2 and not server.files
        (tmp_path / "small.dcm").write_bytes(dicom_file(np.ones((900, 900), np.uint8)))
        assert dcmtk("storescu", "-R", "--repeat", 4, *server.server_address, tmp_path / "small.dcm").returncode == 0
        assert len(server.files) == 4


async def test_connections_past_the_limit_are_closed_and_places_come_back(monkeypatch):
    monkeypatch.setattr(receiver, "MAX_CONNECTIONS", 2)
    with closing(Listening()) as server:
        with ExitStack() as stack:
            *_, last = (stack.enter_context(socket.create_connection(server.server_address, 20)) for _ in range(3))
            assert last.recv(1) == b""
        assert server.causes == ["too_many_connections"]
        await eventually(server.echoes, 8)  # sooner than the wait for a silent peer ends
