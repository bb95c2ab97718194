import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from crawl_ops.errors import InputError
from crawl_ops.operations.submissions import QueueFullError, approve, pending, reject, submit
from tests.support.cli import jobstream
from tests.support.crawls import record, run, seeded, statuses

ON = {"submissions.enabled": True}


@pytest.fixture(scope="module")
def small_queue(tmp_path_factory):
    settings = {**ON, "submissions.max_pending": 3, "scope.exclude": "secret"}
    return seeded(tmp_path_factory.mktemp("queue") / "crawl", "http://a.localhost/", settings=settings)


def test_submissions_are_off_by_default(tmp_path):
    with pytest.raises(InputError, match=r"submissions\.enabled"):
        submit(seeded(tmp_path / "crawl", "http://a.localhost/"), "http://b.localhost/")


@pytest.mark.parametrize(
    "text",
    ["", "word", "ftp://b.localhost/", "http://me:pw@b.localhost/", "b.localhost/secret", "b.localhost/" + "x" * 3000],
    ids=lambda text: text[:20],
)
def test_what_is_no_site_is_refused(small_queue, text):
    with pytest.raises(InputError):
        submit(small_queue, text)
    assert pending(small_queue) == []


def test_the_queue_is_bounded_and_has_one_place_for_a_site(small_queue):
    assert submit(small_queue, " B.localhost/docs ") is True
    assert submit(small_queue, "http://b.localhost/other") is False
    assert [each.url for each in pending(small_queue)] == ["http://b.localhost/docs"]
    with pytest.raises(InputError, match="not waiting"):
        approve(small_queue, "http://b.localhost/other")

    def offer(number):
        with suppress(QueueFullError):
            submit(small_queue, f"s{number}.localhost")

    list(ThreadPoolExecutor(8).map(offer, range(20)))
    assert len(pending(small_queue)) <= 3
    list(map(offer, range(20, 23)))
    with pytest.raises(QueueFullError):
        submit(small_queue, "late.localhost")
    for each in pending(small_queue):
        reject(small_queue, each.url)
    assert (pending(small_queue), list(statuses(small_queue))) == ([], ["http://a.localhost/"])


def test_an_approved_url_never_lifts_the_address_guard(web, tmp_path):
    crawl = seeded(tmp_path / "crawl", web.page("a.localhost"), settings=ON)
    strangers = [web.page("127.0.0.2"), web.page("b.localhost")]
    for url in [*strangers, on_trusted_host := web.page("a.localhost", "/admin")]:
        submit(crawl, url)
        assert approve(crawl, url) is (url != on_trusted_host)
    run(crawl)
    assert {(request.host, request.path) for request in web.log} == {
        ("a.localhost", "/"),
        ("a.localhost", "/robots.txt"),
    }
    assert all("not a public address" in record(crawl, url)["reason"] for url in strangers)


def test_an_approved_site_stays_on_its_host_in_a_crawl_that_may_go_anywhere(web, tmp_path):
    settings = {**ON, "scope.mode": "any", "scope.allow_private": True}
    crawl = seeded(tmp_path / "crawl", web.page("a.localhost"), settings=settings)
    url = web.page("b.localhost", links=[web.page("b.localhost", "/next"), web.page("c.localhost")])
    submit(crawl, url)
    submit(crawl, unwanted := web.page("d.localhost"))
    listed = json.loads(jobstream("submissions", "list", "--format", "json", cwd=tmp_path).stdout)
    assert [each["url"] for each in listed] == [url, unwanted]
    jobstream("submissions", "approve", url, cwd=tmp_path)
    jobstream("submissions", "reject", unwanted, cwd=tmp_path)
    jobstream("submissions", "approve", unwanted, cwd=tmp_path, code=2)
    run(crawl)
    assert web.paths("b.localhost") == ["/", "/next"]
    assert web.requests("c.localhost") == web.requests("d.localhost") == pending(crawl) == []
