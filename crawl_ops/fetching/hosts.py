"""What is known of each host, and how the crawler backs off from one."""

import time
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from crawl_ops.fetching.jobs import Job
from crawl_ops.fetching.names import queue_names
from crawl_ops.fetching.queues import Queue
from crawl_ops.fetching.robots import Rules
from crawl_ops.settings.durations import DAY
from crawl_ops.settings.secrets import expand
from crawl_ops.storage.host_state import HostState

if TYPE_CHECKING:
    from crawl_ops.settings.model import HostSettings, Settings

MAX_RETRY_AFTER = 7 * DAY
DEAD_AFTER = 4
"""Fetches in a row that give a host up before its URLs are gone. The blocks between them span two days."""

_BLOCKS = (600.0, DAY)
_GIVE_UP_AT = 20
_WEIGHT_OF_HOST_FAILURE = 4
_FIRST_BACK_OFF, _MAX_BACK_OFF = 0.25, 8.0
_SLOW, _MAX_SLOW_DOWN = 0.5, 30.0
_HEADERS = {"accept-encoding": "Accept-Encoding: gzip, deflate, br, zstd"}


@dataclass(slots=True)
class Origin:
    """A scheme, host and port, which has its own robots.txt."""

    name: str
    host: "Host"
    rules: Rules | None = None
    waiting: list[Job] | None = None
    """The jobs that wait for its robots.txt, once that has been asked for."""
    unreachable: str | None = None


@dataclass(slots=True)
class Host:
    state: HostState
    queue: Queue
    headers: list[str]
    closed: str | None = None
    """Why it gets no more requests in this fetch."""
    trouble: int = 0
    last_failure: float = float("-inf")
    best_wait: float = float("inf")
    origins: list[Origin] = field(default_factory=list)

    def answered(self, wait: float) -> float:
        """Note a healthy answer. Returns the pause that a host gets which has become much slower than it was."""
        state = self.state
        state.last_success, state.failures, self.trouble = state.last_request, 0, 0
        if not self.closed:
            state.reason, state.blocked_until, state.asked = None, None, False
        state.response_time = wait if state.response_time is None else 0.8 * state.response_time + 0.2 * wait
        self.best_wait = min(self.best_wait, wait)
        return min(wait, _MAX_SLOW_DOWN) if wait > max(_SLOW, 4 * self.best_wait) else 0.0

    def failed(self, elapsed: float, *, of_host: bool, is_retry: bool) -> float:
        """Note a failure and return the pause after it.

        One that may be the page's own weighs less. Requests that were under way together count as one.
        """
        now = time.monotonic()
        if not is_retry and now - elapsed >= self.last_failure:
            self.last_failure = now
            self.trouble += _WEIGHT_OF_HOST_FAILURE if of_host else 1
        doublings = self.trouble // _WEIGHT_OF_HOST_FAILURE
        return min(max(_FIRST_BACK_OFF, self.queue.delay) * 2.0**doublings, _MAX_BACK_OFF) if doublings else 0.0

    @property
    def is_hopeless(self) -> bool:
        return self.trouble >= _GIVE_UP_AT

    def give_up(self, reason: str) -> None:
        if not self.closed:
            self.state.failures += 1
            self.block(reason, _BLOCKS[min(self.state.failures, len(_BLOCKS)) - 1])

    def block(self, reason: str, seconds: float, *, asked: bool = False) -> None:
        self.closed = reason
        self.note_block(reason, seconds, asked=asked)

    def note_block(self, reason: str, seconds: float, *, asked: bool) -> None:
        state, until = self.state, time.time() + seconds
        if not (state.asked and state.blocked_until and state.blocked_until > until):
            state.reason, state.blocked_until, state.asked = reason, until, asked


class Hosts:
    """Makes each host's queue and headers on first use, from the settings and its saved state."""

    def __init__(
        self, settings: "Settings", saved: Mapping[str, HostState], queues: Mapping[str, str], *, just_used: bool
    ) -> None:
        """`just_used`: a fetch died, so any host may have had a request a moment ago."""
        self._settings = settings
        self._saved = saved
        self._queue_names = queues
        self._began = time.monotonic() if just_used else float("-inf")
        self._queues: dict[str, Queue] = {}
        self.common_headers = list(_HEADERS.values())
        # Expanded now, so that a missing secret fails the fetch before its first request.
        self._headers = {name: _headers(own) for name, own in settings.hosts.items()}
        self.by_name: dict[str, Host] = {}
        self._changed: dict[str, HostState] = {}
        self.urgent = False
        """A change must not wait for the next checkpoint."""

    def get(self, name: str) -> Host:
        return self.by_name.get(name) or self._make(name)

    def changed(self, host: Host, *, urgent: bool = False) -> None:
        self._changed[host.state.host] = host.state
        self.urgent |= urgent

    def take_changes(self) -> list[HostState]:
        states, self._changed, self.urgent = self._changed, {}, False
        return [state.snapshot() for state in states.values()]

    def obey_crawl_delay(self, host: Host, seconds: float | None) -> None:
        """Never shortens a delay: a host that asks for more than the crawl accepts is skipped."""
        if not seconds:
            return
        state = host.state
        state.crawl_delay = max(seconds, state.crawl_delay or 0)
        if seconds > max(self._settings.fetch.max_crawl_delay, host.queue.delay):
            host.block(f"robots.txt asks for a Crawl-delay of {seconds:g} s, over fetch.max_crawl_delay", DAY)
        else:
            host.queue.slow_to(seconds, 1)
        state.delay = max(state.delay or 0, seconds)

    def _make(self, name: str) -> Host:
        fetch, own = self._settings.fetch, self._settings.hosts.get(name)
        delay = fetch.delay if own is None or own.delay is None else own.delay
        connections = fetch.per_host if own is None or own.per_host is None else own.per_host
        group = self._queue_names.get(name) or queue_names([name], fetch.queue_by, fetch.resolve)[name]
        queue = self._queues.get(group) or self._queues.setdefault(group, Queue(delay, connections))
        state = self._saved.get(name) or HostState(name)
        host = self.by_name[name] = Host(state, queue, self._headers.get(name, self.common_headers))

        now, clock = time.time(), time.monotonic()
        since_used = max(0.0, now - (state.last_request or float("-inf")))
        queue.last_end = max(queue.last_end, self._began, clock - since_used)
        queue.slow_to(delay, connections)
        if state.crawl_delay and state.crawl_delay <= fetch.max_crawl_delay:
            queue.hold(queue.last_end + state.crawl_delay)
        state.delay = max(delay, state.crawl_delay or 0)
        if state.blocked_until and (left := state.blocked_until - now) > 0:
            if state.asked and left <= fetch.max_wait:
                queue.hold(clock + left)
            else:
                host.closed = state.reason or "the host is blocked"
        else:
            state.blocked_until, state.asked = None, False
        return host


def _headers(own: "HostSettings") -> list[str]:
    headers = {name.lower(): f"{name}: {expand(value)}" for name, value in own.headers.items()}
    if own.username is not None:
        credentials = f"{expand(own.username)}:{expand(own.password or '')}"
        headers["authorization"] = f"Authorization: Basic {b64encode(credentials.encode()).decode()}"
    return list({**_HEADERS, **headers}.values())
