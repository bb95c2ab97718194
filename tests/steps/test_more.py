from dataclasses import replace

import pytest

from crawl_ops.batches.stop import request_stop, stop_requested
from crawl_ops.steps.backup_rename import backup_rename
from crawl_ops.steps.more import more
from crawl_ops.steps.plan import plan
from tests.support.crawls import seeded
from tests.support.damage import copied
from tests.support.steps import RUN, batch_through, closed_batch
from tests.support.web import Web


@pytest.fixture(scope="module")
def merged_once(tmp_path_factory):
    with Web() as web:
        seed = web.page("a.localhost", links=["/next"])
        crawl = seeded(tmp_path_factory.mktemp("more") / "crawl", seed, settings={"fetch.follow": False})
        batch_through(backup_rename, crawl)
    return crawl


@pytest.fixture
def crawl(merged_once, tmp_path):
    """A crawl whose first batch has fetched one page and left its link due."""
    return copied(merged_once, tmp_path)


def test_the_chain_goes_on_with_the_batch_counted_while_urls_are_due(crawl):
    chain = closed_batch(crawl).chain
    decision = more(crawl, chain, RUN)
    assert (decision.next, decision.reason) == (replace(chain, batches=1, pages=1), "more URLs are due")


@pytest.mark.parametrize(
    ("limit", "reason"),
    [
        ({"max_batches": 1}, "the limit of 1 batches is reached"),
        ({"max_pages": 1}, "the limit of 1 pages is reached"),
        ({"deadline": 1}, "the chain's time limit is reached"),
        ({"once": True}, "all that was planned is merged"),
    ],
    ids=["max_batches", "max_pages", "deadline", "once"],
)
def test_a_limit_ends_the_chain_and_is_named(crawl, limit, reason):
    chain = closed_batch(crawl).chain
    decision = more(crawl, replace(chain, **limit), RUN)
    assert (decision.next, decision.reason) == (None, reason)


def test_a_stop_request_is_used_up_and_a_repeat_still_stops(crawl):
    chain = closed_batch(crawl).chain
    request_stop(crawl)
    decision = more(crawl, chain, RUN)
    assert (decision.next, decision.reason) == (None, "a stop was requested")
    assert not stop_requested(crawl)
    assert more(crawl, chain, RUN) == decision


def test_a_batch_that_is_still_open_ends_the_chain(web, tmp_path):
    crawl = seeded(tmp_path / "crawl", web.page("a.localhost"))
    decision = more(crawl, batch_through(plan, crawl).chain, RUN)
    assert (decision.next, decision.reason) == (None, "batch 1 was not merged")
