"""Who may connect: TLS, client certificates and the allow-list."""

import ipaddress
import ssl
from collections.abc import Iterable
from pathlib import Path

from ardswatch.processors.errors import InputError


class AllowList:
    """Addresses and networks. An empty list lets everyone in.

    >>> allowed = AllowList(["10.2.0.0/16"])
    >>> allowed.admits("::ffff:10.2.3.4"), allowed.admits("10.3.0.1")
    (True, False)
    """

    def __init__(self, entries: Iterable[str] = ()) -> None:
        try:
            texts = (text for entry in entries for text in entry.replace(",", " ").split())
            self._networks = [ipaddress.ip_network(text, strict=False) for text in texts]
        except ValueError as error:
            raise InputError(f"the allow-list takes addresses and networks such as 10.2.0.0/16: {error}") from None

    def __bool__(self) -> bool:
        return bool(self._networks)

    def admits(self, host: str) -> bool:
        address = ipaddress.ip_address(host)
        address = getattr(address, "ipv4_mapped", None) or address
        return not self._networks or any(address in network for network in self._networks)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def require_guard(service: str, host: str, allowed: AllowList, tls: ssl.SSLContext | None) -> None:
    """Anyone who can reach an open port could give a patient false values."""
    if not (is_loopback(host) or allowed or (tls and tls.verify_mode == ssl.CERT_REQUIRED)):
        raise InputError(
            f"{service} on {host or 'all addresses'} needs client certificates or an allow-list of senders"
        )


def server_tls(certificate: Path, key: Path | None = None, client_ca: Path | None = None) -> ssl.SSLContext:
    """With `client_ca`, only clients with a certificate that it signed get in."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    _load(context, certificate, key, client_ca)
    if client_ca:
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def client_tls(ca: Path | None = None, certificate: Path | None = None, key: Path | None = None) -> ssl.SSLContext:
    """Without `ca`, the system's authorities are trusted."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if ca else ssl.create_default_context()
    _load(context, certificate, key, ca)
    return context


def _load(context: ssl.SSLContext, certificate: Path | None, key: Path | None, ca: Path | None) -> None:
    try:
        if certificate:
            context.load_cert_chain(certificate, key, password="")
        if ca:
            context.load_verify_locations(ca)
    except OSError as error:
        files = ", ".join(str(path) for path in (certificate, key, ca) if path)
        raise InputError(f"TLS needs PEM files, with an unencrypted key that fits ({files}): {error}") from None
