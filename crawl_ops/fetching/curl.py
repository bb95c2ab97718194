"""The transport on libcurl's multi interface."""

import contextlib
import resource
import selectors
import time
from collections import deque
from collections.abc import Callable

import pycurl

from crawl_ops.fetching.curl_handle import CurlOptions, Handle, new_curl
from crawl_ops.fetching.outages import ProxyCheck
from crawl_ops.fetching.transport import Request, Response

_IDLE_CONNECTIONS = 4096
_EVENTS = {
    pycurl.POLL_IN: selectors.EVENT_READ,
    pycurl.POLL_OUT: selectors.EVENT_WRITE,
    pycurl.POLL_INOUT: selectors.EVENT_READ | selectors.EVENT_WRITE,
}


class CurlTransport:
    """Watches its sockets in a selector that the caller polls. A ready key's data is called with fd and events."""

    def __init__(self, options: CurlOptions, selector: selectors.BaseSelector) -> None:
        self._options = options
        self._selector = selector
        self._active: dict[pycurl.Curl, Handle] = {}
        self._idle: list[Handle] = []
        self._on_disk: deque[tuple[Handle, Response]] = deque()
        self._proxy = ProxyCheck(options.proxy, lambda: new_curl(options)) if options.proxy else None
        self.next_timeout = float("inf")
        descriptors = _raise_descriptor_limit(options.connections * 4 + _IDLE_CONNECTIONS + 256)
        # A transfer may hold two racing sockets, and then one of them and its body's file.
        self.capacity = max(1, min(options.connections, (descriptors - 128) // 4))
        self._multi = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_MAXCONNECTS, max(1, descriptors - 128 - self.capacity * 3))
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._watch)
        self._multi.setopt(pycurl.M_TIMERFUNCTION, self._set_timer)

    def __len__(self) -> int:
        return len(self._active) + len(self._on_disk)

    def start(self, request: Request, on_end: Callable[[Response], None]) -> None:
        handle = self._idle.pop() if self._idle else Handle(self._options)
        handle.prepare(request)
        handle.on_end = on_end
        self._active[handle.curl] = handle
        self._multi.add_handle(handle.curl)

    def finish_ended(self, has_room: Callable[[], bool]) -> None:
        if time.monotonic() >= self.next_timeout:
            self.next_timeout = float("inf")
            self._multi.socket_action(pycurl.SOCKET_TIMEOUT, 0)
        _, succeeded, failed = self._multi.info_read()
        for curl, code in [*((curl, 0) for curl in succeeded), *((curl, code) for curl, code, _ in failed)]:
            handle = self._active[curl]
            if self._proxy:
                status = curl.getinfo(pycurl.RESPONSE_CODE) or curl.getinfo(pycurl.HTTP_CONNECTCODE)
                self._proxy.ended(handle.started, status)
            response = handle.response(code)
            self._multi.remove_handle(curl)
            del self._active[curl]
            if handle.is_on_disk:
                self._on_disk.append((handle, response))
            else:
                self._hand_over(handle, response)
        while self._on_disk and has_room():
            self._hand_over(*self._on_disk.popleft())

    def close(self) -> None:
        for curl in self._active:
            self._multi.remove_handle(curl)
        self._multi.close()
        for handle in (*self._active.values(), *self._idle, *(handle for handle, _ in self._on_disk)):
            handle.curl.close()
            if handle.body:
                handle.body.close()
        self._active.clear()
        self._idle.clear()
        self._on_disk.clear()

    def _hand_over(self, handle: Handle, response: Response) -> None:
        response.body = handle.take_body()
        if handle.request.issuers or handle.request.handshake_only:  # What it trusts must not pass to another request.
            handle.curl.close()
        else:
            self._idle.append(handle)
        handle.on_end(response)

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
