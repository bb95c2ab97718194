"""Errands: the requests that a fetch makes for its own sake, to ask a witness or to log in.

An errand is a generator, so that it reads from top to bottom while the loop serves other hosts. It yields a `Job` and
is sent the `Reply`, or yields a job with its `Attempt` and is sent what a parser makes of that. Its requests pass
through the host's queue like any other, so the delay and the guard hold for them.
"""

from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias, TypeVar

from crawl_ops.fetching.cookies import keep_cookies
from crawl_ops.fetching.jobs import Attempt, Job, RedirectChain, parse_head
from crawl_ops.fetching.redirects import location
from crawl_ops.fetching.transport import Response
from crawl_ops.storage.statuses import REDIRECTS, Outcome, Reason

_HOPS = 6
_Result = TypeVar("_Result")
Errand: TypeAlias = Generator[Job | tuple[Job, Attempt], Any, _Result]


class Reply(NamedTuple):
    job: Job
    outcome: Outcome
    error: str | None
    response: Response | None
    code: Reason | None

    @property
    def target(self) -> str | None:
        """Where it redirects."""
        is_redirect = self.response and self.outcome in REDIRECTS
        return location(self.response.head, self.job.request_url) if self.response and is_redirect else None


def visit(job: Job, follows: Callable[[Reply, str], bool]) -> Errand[Reply]:
    """Make a request, follow those of its redirects that `follows` allows, and return the last reply."""
    reply: Reply = yield job
    for _ in range(_HOPS):
        if not (reply.response and (target := reply.target) and follows(reply, target)):
            break
        cookies = keep_cookies(job.cookies, job.request_url, parse_head(reply.response.head))
        form = job.form if reply.response.status in (307, 308) else None
        job = replace(job, chain=RedirectChain((), target, cookies), form=form)
        reply = yield job
    return reply
