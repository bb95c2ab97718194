"""When a record is due, as SQL over the crawldb's columns, and which times are believed."""

import time
from dataclasses import dataclass

_CLOCK_SLACK = 3600
DUE_FROM = "seconds(next_fetch) - CASE WHEN last_fetch IS NULL THEN 0 ELSE least(fetch_interval / 10, 6 * 3600) END"
"""A tenth of the interval early, at most six hours, so that a page fetched at 02:40 is due at the next 02:00."""


@dataclass(frozen=True)
class Moment:
    """The point of view from which records are due."""

    now: float
    """The clock, moved on by `--adddays`."""
    since: float
    """The start of the chain. What it has tried is not due again in it."""
    refresh: bool = False
    """Seeds, feeds and sitemaps are due whatever their time."""


def horizon() -> float:
    """Return the latest time that a stored fact can have. A later one came from a wrong clock, and is not believed."""
    return time.time() + _CLOCK_SLACK
