"""The transport on libcurl's multi interface."""

import contextlib
import os
import resource
import selectors
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pycurl

from crawl_ops.fetching.guard import Guard, refusal
from crawl_ops.fetching.transport import Failure, Request, Response

_SLOW_SECONDS = 0.5
_IDLE_CONNECTIONS = 4096
_EVENTS = {
    pycurl.POLL_IN: selectors.EVENT_READ,
    pycurl.POLL_OUT: selectors.EVENT_WRITE,
    pycurl.POLL_INOUT: selectors.EVENT_READ | selectors.EVENT_WRITE,
}


_UNREACHABLE = {
    pycurl.E_COULDNT_RESOLVE_HOST: "the host name does not resolve",
    pycurl.E_COULDNT_RESOLVE_PROXY: "the proxy's name does not resolve",
    pycurl.E_COULDNT_CONNECT: "connection refused or host unreachable",
    pycurl.E_PEER_FAILED_VERIFICATION: "TLS certificate not trusted (see fetch.ca_bundle)",
    pycurl.E_SSL_CACERT_BADFILE: "fetch.ca_bundle holds no usable TLS certificate",
    pycurl.E_SSL_CONNECT_ERROR: "TLS handshake failed",
}


@dataclass(frozen=True)
class CurlOptions:
    user_agent: str
    timeout: float
    connections: int
    guard: Guard
    proxy: str | None = None
    ca_bundle: str | None = None
    resolve: Sequence[str] = ()


class _Handle:
    """A reusable libcurl handle and the transfer that it is running."""

    def __init__(self, options: CurlOptions) -> None:
        self._guard = options.guard
        self._timeout = options.timeout
        self.lines: list[bytes] = []
        self.parts: list[bytes] = []
        self.headers: Sequence[str] = ()
        self.on_end: Callable[[Response], None]
        self.room = self.sends = 0
        self.started = 0.0
        self.trusted = self.may_resend = self.posted = False
        self.refused: str | None = None
        self.address: str | None = None
        self.curl = curl = pycurl.Curl()
        curl.setopt(pycurl.PROTOCOLS, pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS)
        curl.setopt(pycurl.NOSIGNAL, True)
        curl.setopt(pycurl.PATH_AS_IS, True)
        curl.setopt(pycurl.USERAGENT, options.user_agent)
        curl.setopt(pycurl.TIMEOUT_MS, max(1, int(options.timeout * 1000)))
        curl.setopt(pycurl.HTTP_CONTENT_DECODING, False)
        curl.setopt(pycurl.BUFFERSIZE, 128 * 1024)
        curl.setopt(pycurl.PROXY, options.proxy or "")
        curl.setopt(pycurl.NOPROXY, "")
        curl.setopt(pycurl.CAINFO, options.ca_bundle or _default_authorities())
        if options.ca_bundle:
            curl.unsetopt(pycurl.CAPATH)
        # CONNECT_TO, unlike RESOLVE, takes any port.
        pins = (pin.split(":", 2) for pin in options.resolve)
        curl.setopt(pycurl.CONNECT_TO, [f"{host}:{port.strip('*')}:{address}:" for host, port, address in pins])
        curl.setopt(pycurl.HEADERFUNCTION, self.lines.append)
        curl.setopt(pycurl.WRITEFUNCTION, self._write)
        curl.setopt(pycurl.OPENSOCKETFUNCTION, self._open)
        curl.setopt(pycurl.PREREQFUNCTION, self._before_request)

    def _write(self, data: bytes) -> int | None:
        self.parts.append(data)
        self.room -= len(data)
        return 0 if self.room < 0 else None

    def _open(self, _purpose: int, address: Any) -> socket.socket | int:
        # Checked on the address that is about to be used, so a name cannot resolve differently afterwards.
        if not self.trusted and not self._guard.allows(address.addr[0]):
            self.refused = address.addr[0]
            return pycurl.SOCKET_BAD
        try:
            return socket.socket(address.family, address.socktype, address.protocol)
        except OSError:
            return pycurl.SOCKET_BAD

    def _before_request(self, address: str, *_: object) -> int:
        # libcurl repeats a request at once when a reused connection dies, which would break the delay.
        self.address = address
        self.sends += 1
        return pycurl.PREREQFUNC_OK if self.sends == 1 or self.may_resend else pycurl.PREREQFUNC_ABORT

    def response(self, code: int) -> Response:
        elapsed = time.monotonic() - self.started
        wait = self.curl.getinfo(pycurl.STARTTRANSFER_TIME) if elapsed > _SLOW_SECONDS else elapsed
        status = self.curl.getinfo(pycurl.RESPONSE_CODE)
        head = b"".join(self.lines)
        if (final := head.rfind(b"\nHTTP/")) > 0:  # After 103 Early Hints, or a proxy's answer to CONNECT.
            head = head[final + 1 :]
        whole_head = status >= 200 and (not code or b"\n\r\n" in head or b"\n\n" in head)
        body = b"".join(self.parts)
        self.lines.clear()
        self.parts.clear()
        response = Response(status if whole_head else None, head, body, elapsed, wait, self.address, self.room < 0)
        if (code and not response.over_limit) or not whole_head:
            response.failure, response.error = self._failure(code, whole_head)
        return response

    def _failure(self, code: int, answered: bool) -> tuple[Failure, str]:
        if self.refused and not self.sends:
            return Failure.GUARD, refusal(self.refused)
        if code in _UNREACHABLE:
            return Failure.UNREACHABLE, _UNREACHABLE[code]
        if code == pycurl.E_OPERATION_TIMEDOUT:
            return Failure.TIMEOUT, f"timeout: not done within fetch.timeout ({self._timeout:g} s)"
        if answered:
            return Failure.BROKEN, "the body was cut short"
        if code in (0, pycurl.E_GOT_NOTHING, pycurl.E_ABORTED_BY_CALLBACK):
            return Failure.BROKEN, "the connection closed without an answer"
        return Failure.BROKEN, f"no valid answer: {self.curl.errstr()}"


class CurlTransport:
    """Watches its sockets in a selector that the caller polls. A ready key's data is called with fd and events."""

    def __init__(self, options: CurlOptions, selector: selectors.BaseSelector) -> None:
        self._options = options
        self._selector = selector
        self._active: dict[pycurl.Curl, _Handle] = {}
        self._idle: list[_Handle] = []
        self.next_timeout = float("inf")
        descriptors = _raise_descriptor_limit(options.connections * 4 + _IDLE_CONNECTIONS + 256)
        # A transfer may hold a resolver's pipe and two racing sockets.
        self.capacity = max(1, min(options.connections, (descriptors - 128) // 4))
        self._multi = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_MAXCONNECTS, max(1, descriptors - 128 - self.capacity * 3))
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._watch)
        self._multi.setopt(pycurl.M_TIMERFUNCTION, self._set_timer)

    def __len__(self) -> int:
        return len(self._active)

    def start(self, request: Request, on_end: Callable[[Response], None]) -> None:
        handle = self._idle.pop() if self._idle else _Handle(self._options)
        url, headers, handle.room, handle.trusted, handle.may_resend, form = request
        handle.on_end = on_end
        handle.sends, handle.refused, handle.address, handle.started = 0, None, None, time.monotonic()
        handle.curl.setopt(pycurl.URL, url)
        if form is not None:
            handle.curl.setopt(pycurl.POSTFIELDS, form)
        elif handle.posted:
            handle.curl.setopt(pycurl.HTTPGET, True)
        handle.posted = form is not None
        if headers is not handle.headers:
            handle.curl.setopt(pycurl.HTTPHEADER, [header.encode() for header in headers])
            handle.headers = headers
        self._active[handle.curl] = handle
        self._multi.add_handle(handle.curl)

    def finish_ended(self) -> None:
        if time.monotonic() >= self.next_timeout:
            self.next_timeout = float("inf")
            self._multi.socket_action(pycurl.SOCKET_TIMEOUT, 0)
        _, succeeded, failed = self._multi.info_read()
        for curl, code in [*((curl, 0) for curl in succeeded), *((curl, code) for curl, code, _ in failed)]:
            handle = self._active.pop(curl)
            response = handle.response(code)
            self._multi.remove_handle(curl)
            self._idle.append(handle)
            handle.on_end(response)

    def close(self) -> None:
        for curl in self._active:
            self._multi.remove_handle(curl)
        self._multi.close()
        for handle in (*self._active.values(), *self._idle):
            handle.curl.close()
        self._active.clear()
        self._idle.clear()

    def _watch(self, what: int, descriptor: int, *_: object) -> None:
        ready: Callable[[int, int], None] = self._ready
        if what not in _EVENTS:
            with contextlib.suppress(KeyError, ValueError):
                self._selector.unregister(descriptor)
        elif descriptor in self._selector.get_map():
            self._selector.modify(descriptor, _EVENTS[what], ready)
        else:
            self._selector.register(descriptor, _EVENTS[what], ready)

    def _ready(self, descriptor: int, events: int) -> None:
        readable = pycurl.CSELECT_IN if events & selectors.EVENT_READ else 0
        self._multi.socket_action(descriptor, readable | (pycurl.CSELECT_OUT if events & selectors.EVENT_WRITE else 0))

    def _set_timer(self, milliseconds: int) -> None:
        self.next_timeout = float("inf") if milliseconds < 0 else time.monotonic() + milliseconds / 1000


def _default_authorities() -> str:
    """Find the CA bundle. libcurl's wheels read none of these variables, and do not know the system's."""
    import certifi

    return os.environ.get("CURL_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE") or certifi.where()


def _raise_descriptor_limit(wanted: int) -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return wanted
    raised = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
    except (ValueError, OSError):
        return soft
    return raised
