"""A run with the clock ahead leaves times that later runs do not believe."""

import os
import time
from unittest import mock

import pytest

from crawl_ops.batches.chain import Chain
from crawl_ops.batches.stop import request_stop
from crawl_ops.settings.durations import DAY
from crawl_ops.steps.runner import run_chain
from crawl_ops.storage.leases import Holder, Lease
from crawl_ops.upkeep.cleanup import clean_up
from tests.support.crawls import crawled, record, rows, run, seeded, statuses

A, B = "a.localhost", "b.localhost"


def ahead(days):
    real = time.time
    return mock.patch("time.time", lambda: real() + days * DAY)


@pytest.mark.parametrize("days", [365, 20])
@pytest.mark.servers
def test_pages_robots_and_blocks_from_the_future_are_asked_again(web, tmp_path, days):
    web.route(B, "/", status=429, headers={"Retry-After": "9999"})
    with ahead(days):
        crawl = crawled(
            tmp_path / "c",
            web.page(A, links=[web.page(A, "/more")]),
            web.url(B),
            settings={"recrawl.schedule": "adaptive"},
        )
    web.robots(A, "User-agent: *\nDisallow: /more")
    web.page(B)
    run(crawl)
    if days == 20:  # B was never fetched, and being due in 20 days looks like a choice.
        run(crawl, adddays=20)
    assert statuses(crawl) == {web.url(A): "notmodified", web.url(A, "/more"): "gone", web.url(B): "fetched"}
    found = record(crawl, web.url(A))
    assert max(found["last_fetch"], found["modified"]).timestamp() <= time.time()
    assert found["next_fetch"].timestamp() <= time.time() + 43 * DAY
    assert rows(crawl, "SELECT host FROM hosts WHERE greatest(updated_at, blocked_until, last_success) > now()") == []
    web.log.clear()
    run(crawl)
    assert web.log == []


@pytest.mark.servers
def test_a_lastmod_from_the_future_hides_no_later_edit(web, tmp_path):
    def publish(when):
        stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(when))
        return web.route(A, "/map.xml", body=f"<urlset><url><loc>{page}</loc><lastmod>{stamp}</lastmod></url></urlset>")

    page = web.page(A, "/page")
    with ahead(365):
        crawl = crawled(tmp_path / "c", publish(time.time() - DAY))
    publish(time.time() - DAY)
    run(crawl)
    with ahead(2):
        web.log.clear()
        publish(time.time() - DAY)
        run(crawl, refresh=True)
    assert web.paths() == ["/map.xml", "/page"]


def test_a_chain_ends_if_the_clock_is_set_back_under_it(web, tmp_path):
    with ahead(365):
        chain = Chain.begin(refresh=True, max_batches=3)
    run_chain(seeded(tmp_path / "c", web.page(A)), chain)
    assert web.paths() == ["/"]


def test_a_lease_a_stop_request_and_a_file_from_the_future_do_not_last(web, tmp_path):
    crawl, next_year = seeded(tmp_path / "c", web.page(A)), time.time() + 365 * DAY
    crawl.write_record("leases/crawl/00000001.json", Holder("token", "another machine/1", 1, next_year))
    assert Lease(crawl, "crawl").holder() is None
    crawl.fs.put("crawldb/orphan.parquet", b"x")
    request_stop(crawl, now=True)
    for path in ("crawldb/orphan.parquet", "jobstream.stop"):
        os.utime(crawl.fs.local_path(path), (next_year, next_year))
    assert clean_up(crawl) == 1
    run(crawl)
    assert web.paths() == ["/"]
