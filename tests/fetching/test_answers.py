from dataclasses import replace

import pytest

from crawl_ops.fetching.answers import MAX_RETRY_AFTER, Consequence, Failed, Health, after_failure
from crawl_ops.fetching.transport import Failure
from crawl_ops.storage.statuses import Outcome

AGAIN, RETRY, DEFERRED = Outcome.INTERIM, Outcome.RETRY, Outcome.DEFERRED
NO_ANSWER, CUT = Failed(None, Failure.UNREACHABLE), Failed(200, Failure.BROKEN, has_body=True)

CASES = {
    "a 500 is the page's own": (Failed(500), Health(1), Consequence(RETRY)),
    "an overload is tried again": (Failed(503), Health(4, 0.5), Consequence(AGAIN, 0.5)),
    "each try waits twice as long": (Failed(503, tries=1), Health(), Consequence(AGAIN, 0.5)),
    "the tries run out": (Failed(503, tries=2), Health(4, 0.5), Consequence(RETRY, 0.5)),
    "a host in trouble gets no second try": (Failed(503), Health(12, 2), Consequence(RETRY, 2)),
    "a short Retry-After is waited for": (Failed(429, retry_after=5), Health(), Consequence(AGAIN, 5, 5)),
    "a long one closes the host": (Failed(429, retry_after=61), Health(), Consequence(DEFERRED, 0, 61, True)),
    "and is bounded": (Failed(429, retry_after=1e9), Health(), Consequence(DEFERRED, 0, MAX_RETRY_AFTER, True)),
    "Retry-After on a 500 means nothing": (Failed(500, retry_after=99), Health(), Consequence(RETRY)),
    "a broken connection is tried again": (Failed(None, Failure.BROKEN), Health(), Consequence(AGAIN, 0.25)),
    "an unreachable host is not": (NO_ANSWER, Health(4, 0.5), Consequence(RETRY, 0.5)),
    "a cut body is tried again": (CUT, Health(), Consequence(AGAIN, 0.25)),
    "and kept in the end": (replace(CUT, tries=2), Health(), Consequence(Outcome.PARTIAL)),
    "a slow body is kept at once": (replace(CUT, failure=Failure.TIMEOUT), Health(), Consequence(Outcome.PARTIAL)),
    "much trouble gives the host up": (NO_ANSWER, Health(20, 8), Consequence(RETRY, gives_up=True)),
    "but only once a fetch": (NO_ANSWER, Health(24, 8, closed=True), Consequence(RETRY)),
    "the fourth time its URL is gone": (NO_ANSWER, Health(20, give_ups=3), Consequence(Outcome.GONE, gives_up=True)),
    "unless the page is to blame": (Failed(500), Health(20, give_ups=3), Consequence(RETRY, gives_up=True)),
}


@pytest.mark.parametrize(("failed", "host", "expected"), CASES.values(), ids=CASES)
def test_what_a_failure_leads_to(failed, host, expected):
    assert after_failure(failed, host, retries=2, max_wait=60) == expected
