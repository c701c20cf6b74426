"""Running the application on one machine."""

import ipaddress
import logging
import socket
import ssl
import sys
from pathlib import Path

import psutil
import uvicorn

from simultrans.errors import UserError
from simultrans.web.app import application
from simultrans.web.service import Service

_CONTAINERS = ipaddress.IPv4Network("172.16.0.0/12")
_SPARE_CONNECTIONS = 500  # For pages and downloads.
_READ_TO_REFUSE = 16  # A message up to this many times the limit is read, to be told the reason.
_FILES_PER_ROOM = 4

log = logging.getLogger(__name__)


def bind(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listening = socket.create_server(address[:2], family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise UserError(
            f"Cannot listen on {host}, port {port}: {reason}. Give another --host or --port."
        ) from None
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


def check_certificate(certificate: Path | None, key: Path | None) -> None:
    if key and not certificate:
        raise UserError("--tls-key needs --tls-cert.")
    try:
        if certificate:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, "")
    except OSError as error:
        raise UserError(
            f"Cannot use the certificate {certificate} ({error.strerror}). Give it and its "
            "unencrypted key as PEM files, with --tls-cert and --tls-key."
        ) from None


def is_private(listening: socket.socket) -> bool:
    return ipaddress.ip_address(listening.getsockname()[0]).is_loopback


def base_url(listening: socket.socket, host: str, secure: bool) -> str:
    """For a server on all addresses, it has the one that a phone is likeliest to reach."""
    bound, port = listening.getsockname()[:2]
    if ipaddress.ip_address(bound).is_unspecified:
        host = network_address()
    scheme = "https" if secure else "http"
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def network_address() -> str:
    """A VPN's adapter is point to point. A container's usually has an address in 172.16/12."""
    states = psutil.net_if_stats()
    found = []
    for name, addresses in psutil.net_if_addrs().items():
        for each in addresses:
            if each.family != socket.AF_INET or not (name in states and states[name].isup):
                continue
            address = ipaddress.IPv4Address(each.address)
            if not (address.is_loopback or address.is_link_local):
                found.append((bool(each.ptp), address in _CONTAINERS, each.address))
    return min(found, key=lambda entry: entry[:2])[2] if found else "localhost"


def speaker_url(listening: socket.socket, base: str) -> str:
    """Without TLS, a browser gives the microphone only to a page on its own computer."""
    bound, port = listening.getsockname()[:2]
    if base.startswith("http:") and ipaddress.ip_address(bound).is_unspecified:
        return f"http://localhost:{port}"
    return base


def _allow_files(wanted: int) -> None:
    """A process often starts with room for only 1,024 open files, and on macOS 256."""
    if sys.platform != "win32":
        import resource

        allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        if most != resource.RLIM_INFINITY:
            wanted = min(wanted, most)
        if allowed != resource.RLIM_INFINITY and allowed < wanted:
            try:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
            except (OSError, ValueError):
                log.warning(f"This system allows only {allowed:,} connections. Raise `ulimit -n`.")


def run(
    service: Service,
    listening: socket.socket,
    base: str,
    certificate: Path | None = None,
    key: Path | None = None,
) -> None:
    settings = service.settings
    connections = settings.max_listeners + settings.max_rooms + _SPARE_CONNECTIONS
    _allow_files(connections + _FILES_PER_ROOM * settings.max_rooms)
    config = uvicorn.Config(
        application(service, base),
        log_level="error",
        access_log=False,  # Paths hold the rooms' ids.
        server_header=False,
        ws_max_size=_READ_TO_REFUSE * settings.max_message_bytes,
        ws_per_message_deflate=False,  # Messages are a word long, and each stream costs memory.
        limit_concurrency=connections,
        timeout_graceful_shutdown=5,
        ssl_certfile=certificate,
        ssl_keyfile=key,
    )
    uvicorn.Server(config).run([listening])
