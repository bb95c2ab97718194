"""What an HTTP status means, and what a failed request leads to. These are pure decisions; `Fetcher` acts on them."""

from dataclasses import dataclass
from typing import NamedTuple

from crawl_ops.fetching.transport import Failure
from crawl_ops.settings.durations import DAY
from crawl_ops.storage.statuses import Outcome

MAX_RETRY_AFTER = 7 * DAY
GIVE_UP_AT = 20
"""The trouble at which a host is given up."""
DEAD_AFTER = 4
"""Fetches in a row that give a host up before its URLs are gone. The blocks between them span two days."""
OVERLOADED = (403, 429, 502, 503, 504)
"""Statuses that speak of the server, not of the page, and are often transient. See `Host.refuses` for 403."""
_RETRY_UP_TO_TROUBLE, _RETRY_PAUSE = 8, 0.25


def is_answer(status: int | None) -> bool:
    """Tell whether a status shows the server to be well, whatever it says of the page. A 407 is a proxy's."""
    return status is not None and status < 500 and status not in (407, 429)


def outcome_of(status: int) -> Outcome:
    """Map a status by Nutch's table, except that every 2xx is a success."""
    if 200 <= status < 300:
        return Outcome.FETCHED
    if status == 304:
        return Outcome.NOTMODIFIED
    if status in (302, 303, 307):
        return Outcome.REDIR_TEMP
    if 300 <= status < 400:
        return Outcome.REDIR_PERM
    return Outcome.GONE if status in (400, 401, 404, 410) else Outcome.RETRY


@dataclass(frozen=True)
class Failed:
    """A request that gave no usable answer."""

    status: int | None
    failure: Failure | None = None
    has_body: bool = False
    retry_after: float | None = None
    tries: int = 0
    """The earlier tries of its URL in this fetch."""

    @property
    def blames_host(self) -> bool:
        return self.status in OVERLOADED or (self.status is None and self.failure is not Failure.BROKEN)


class Health(NamedTuple):
    """Of a host, with the latest failure counted."""

    trouble: int = 0
    back_off: float = 0.0
    closed: bool = False
    give_ups: int = 0


class Consequence(NamedTuple):
    outcome: Outcome
    """INTERIM means that the URL is tried again in this fetch."""
    pause: float = 0.0
    """Before the host's next request."""
    asked_wait: float | None = None
    """What the server asked for, to be stored."""
    closes_host: bool = False
    """The host gets no more requests in this fetch."""
    gives_up: bool = False


def after_failure(failed: Failed, host: Health, retries: int, max_wait: float) -> Consequence:
    """Decide what a failed request leads to, for its URL and for its host."""
    overloaded = failed.status in OVERLOADED
    asked = min(failed.retry_after, MAX_RETRY_AFTER) if overloaded and failed.retry_after is not None else None
    waits_long = asked is not None and asked > max_wait
    gives_up = host.trouble >= GIVE_UP_AT and not (host.closed or waits_long)
    closed = host.closed or waits_long or gives_up
    pause = 0.0 if closed else max(host.back_off, asked or 0)
    transient = overloaded or (failed.failure is Failure.BROKEN and (failed.status or 200) < 300)
    if transient and not closed and failed.tries < retries and host.trouble <= _RETRY_UP_TO_TROUBLE:
        outcome, pause = Outcome.INTERIM, max(pause, _RETRY_PAUSE * 2**failed.tries)
    elif asked is not None and closed:
        outcome = Outcome.DEFERRED
    elif failed.status and failed.status < 300 and failed.has_body:
        outcome = Outcome.PARTIAL
    elif failed.blames_host and closed and host.give_ups + gives_up >= DEAD_AFTER:
        outcome = Outcome.GONE
    else:
        outcome = Outcome.RETRY
    return Consequence(outcome, pause, asked, waits_long, gives_up)
