"""A 403 that turns the crawler away, and one that only forbids a page."""

import pytest

from tests.support.bad_days import Site, held
from tests.support.crawls import crawled, rows, run

A = "a.localhost"


def fetched(crawl):
    return rows(crawl, "SELECT count(*) FROM pages")[0][0]


def test_403_with_retry_after_is_waited_out(web, tmp_path):
    site = Site(web, A, pages=4)
    refuse = lambda request: request.respond(403, {"Retry-After": "1"})  # noqa: E731
    web.route(A, "*", lambda request: (refuse if len(web.log) == 3 else site.answer)(request))
    assert fetched(crawled(tmp_path / "c", site.url)) == 4
    assert web.gaps(A)[2] >= 1


@pytest.mark.servers
def test_403_with_a_long_retry_after_ends_the_hosts_fetch_and_holds_nothing(web, tmp_path):
    site = Site(web, A)
    crawl = crawled(tmp_path / "c", site.url)
    site.day = None, lambda request: request.respond(403, {"Retry-After": "3600"})
    site.asked()
    run(crawl, adddays=31)
    assert (len(site.asked()), held(crawl), rows(crawl, "SELECT asked FROM hosts")) == (1, {}, [(True,)])


@pytest.mark.servers
def test_a_run_of_403s_after_good_answers_backs_off(web, tmp_path):
    site = Site(web, A, pages=60)
    web.route(A, "*", lambda request: request.respond(403) if len(web.log) > 6 else site.answer(request))
    crawl = crawled(tmp_path / "c", site.url, settings={"fetch.retries": 0})
    assert len(site.asked()) < 15
    assert rows(crawl, "SELECT reason, blocked_until > now() FROM hosts") == [("HTTP 403", True)]
    web.route(A, "*", site.answer)
    run(crawl, adddays=1)
    assert fetched(crawl) == 60


@pytest.mark.servers
def test_scattered_403s_and_a_forbidden_section_block_nothing(web, tmp_path):
    paths = [f"/{'x' if n % 3 == 0 or 20 < n < 35 else 'y'}{n}" for n in range(50)]
    web.route(A, "*", lambda request: request.respond(403 if "x" in request.path else 200, body=request.path))
    crawl = crawled(tmp_path / "c", web.page(A, "/", links=paths), settings={"fetch.retries": 0})
    assert fetched(crawl) == 1 + sum("y" in path for path in paths)
    assert rows(crawl, "SELECT blocked_until FROM hosts") == [(None,)]
