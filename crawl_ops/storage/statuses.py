"""What can come of trying a URL, and which HTTP status means what."""

from enum import StrEnum


class Outcome(StrEnum):
    FETCHED = "fetched"
    PARTIAL = "partial"
    """Cut short. Stored, for want of a better copy, and tried again."""
    NOTMODIFIED = "notmodified"
    REDIR_TEMP = "redir_temp"
    REDIR_PERM = "redir_perm"
    RETRY = "retry"
    GONE = "gone"
    DEFERRED = "deferred"
    """Its host cannot be fetched now. It stays due and uses no retry."""
    SKIPPED = "skipped"
    """The settings rule it out. It is not due until they change."""
    INTERIM = "interim"
    """A request that a later one in the same fetch supersedes."""


def outcome_of(status: int) -> Outcome:
    """Nutch's table, except that every 2xx is a success."""
    if 200 <= status < 300:
        return Outcome.FETCHED
    if status == 304:
        return Outcome.NOTMODIFIED
    if status in (302, 303, 307):
        return Outcome.REDIR_TEMP
    if 300 <= status < 400:
        return Outcome.REDIR_PERM
    return Outcome.GONE if status in (400, 401, 404, 410) else Outcome.RETRY


REDIRECTS = (Outcome.REDIR_TEMP, Outcome.REDIR_PERM)
STORED = (Outcome.FETCHED, Outcome.PARTIAL)
UNTRIED = (Outcome.DEFERRED, Outcome.SKIPPED, Outcome.INTERIM)
"""Outcomes that leave a record's status as it is and count toward no page limit."""
OVERLOADED = (429, 502, 503, 504)
"""Statuses that speak of the server, not of the page, and may pass in a moment."""
