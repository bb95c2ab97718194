"""DNS beside the transfer loop. libcurl has 20 resolvers, and counts the wait for one against a request's timeout."""

import selectors
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue

from crawl_ops.errors import NetworkError
from crawl_ops.fetching.names import Lookup, look_up

_THREADS = 256
_ALWAYS_THERE = "example.org"
_CONTROLS = 3


class Lookups:
    def __init__(self, selector: selectors.BaseSelector, known_good: Iterable[str], *, is_proxied: bool) -> None:
        """`known_good`: names that have answered before, the latest last. Behind a proxy there need be no DNS."""
        self._is_proxied = is_proxied
        self._callbacks: dict[str, Callable[[list[str]], None]] = {}
        self._asked: SimpleQueue[str | None] = SimpleQueue()
        self._answers: SimpleQueue[tuple[str, list[str] | None]] = SimpleQueue()
        self._threads = 0
        self._known_good = deque(known_good, _CONTROLS)
        self._worked_at = 0.0
        self._checking = threading.Lock()
        self._bell, self._ringer = socket.socketpair()
        self._ringer.setblocking(False)
        selector.register(self._bell, selectors.EVENT_READ, self._deliver)

    def __len__(self) -> int:
        return len(self._callbacks)

    def start(self, name: str, on_end: Callable[[list[str]], None]) -> None:
        """Have the loop call `on_end` with a name's addresses, which are none if it does not resolve."""
        self._callbacks[name] = on_end
        self._asked.put(name)
        if self._threads < min(len(self._callbacks), _THREADS):
            self._threads += 1
            threading.Thread(target=self._serve, daemon=True).start()  # A look-up cannot be interrupted.

    def cancel(self) -> None:
        self._callbacks.clear()
        with suppress(Empty):
            while True:
                self._asked.get_nowait()

    def close(self) -> None:
        self.cancel()
        for _ in range(self._threads):
            self._asked.put(None)
        self._bell.close()
        self._ringer.close()

    def _serve(self) -> None:
        while name := self._asked.get():
            began = time.monotonic()
            if addresses := look_up(name).addresses:
                self._known_good.append(name)
                self._worked_at = time.monotonic()
            self._answers.put((name, addresses if addresses or self._dns_works(name, began) else None))
            with suppress(OSError):  # It has rung already, or the fetch has ended.
                self._ringer.send(b".")

    def _dns_works(self, failed: str, since: float) -> bool:
        """Tell a name that does not resolve from a machine that resolves none, by asking for names that should."""
        if self._is_proxied or failed.endswith(".invalid"):  # RFC 6761: these never resolve.
            return True
        with self._checking:
            if self._worked_at < since and not is_dns_down(map(look_up, set(self._known_good.copy()) - {failed})):
                self._worked_at = time.monotonic()
            return self._worked_at >= since

    def _deliver(self, *_: int) -> None:
        self._bell.recv(65536)
        while not self._answers.empty():
            name, addresses = self._answers.get()
            if (on_end := self._callbacks.pop(name, None)) is None:
                continue
            if addresses is None:
                raise NetworkError(f"this machine cannot resolve {name} or any other name. Check its network and DNS")
            on_end(addresses)


def is_dns_down(known_good: Iterable[Lookup]) -> bool:
    """Judge by the look-ups of names that used to resolve.

    A resolver that denies a public name may be an intranet's, unless it denies two of those too, as a Mac does offline.
    """
    failures = 0
    for lookup in known_good:
        if lookup.addresses:
            return False
        failures += 1
    public = look_up(_ALWAYS_THERE)
    return not public.addresses and (public.is_unanswered or failures > 1)
