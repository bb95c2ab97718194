"""Each thing that can become of a URL has its explanation."""

import json

import pytest

from crawl_ops.reports.explain import explain
from crawl_ops.storage.crawl import Crawl
from tests.support.cli import QUICK, jobstream
from tests.support.web import Web

A, BUSY, CAPPED = "a.localhost", "busy.localhost", "capped.localhost"


@pytest.fixture(scope="module")
def crawled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explained")
    with Web() as web:
        links = ["/moved", "/dead", "/broken", "/private", "/skip.zip", "/1", "/shy", web.url("out.localhost")]
        web.page(A, links=links, title="Home\x9b")
        web.robots(A, "User-agent: *\nDisallow: /private")
        web.route(A, "/moved", status=301, headers={"Location": "/"})
        web.route(A, "/broken", status=500)
        web.page(A, "/1", links=["/2"])
        web.page(A, "/2", links=["/3"])
        web.route(A, "/shy", body='<a rel="nofollow" href="/hidden">hidden</a>')
        web.route(BUSY, "/", status=429, headers={"Retry-After": "3600"})
        web.page(CAPPED, links=["/more"])
        seeds = f"{web.url(A)}\n{web.url(BUSY)}\n{web.url(BUSY, '/later')}\n{web.url(CAPPED)}\tmax_pages=1\n"
        settings = ("-D", "scope.max_depth=2", "-D", r"scope.exclude=\.zip$", "-D", "fetch.retries=0")
        jobstream("run", "-", *QUICK, *settings, input=seeds, cwd=folder)
        jobstream("inject", web.url(A, "/new"), cwd=folder)
        yield web, folder


@pytest.mark.parametrize(
    ("host", "path", "verdict", "words"),
    [
        (A, "/", "stored", "stored"),
        (A, "/?utm_source=mail#top", "stored", "stored"),
        (A, "/moved", "redirect", "for good"),
        (A, "/dead", "gone", "404"),
        (A, "/broken", "failed", "try 1 of 3"),
        (A, "/private", "disallowed", "robots.txt"),
        (A, "/private/unlinked", "disallowed", "robots.txt"),
        (A, "/skip.zip", "filtered", "scope.exclude"),
        (A, "/3", "too deep", "scope.max_depth"),
        (A, "/hidden", "nofollow", "nofollow"),
        (A, "/new", "waiting", "next run"),
        (A, "/orphan", "not linked", "no fetched page links to it"),
        ("out.localhost", "/", "out of scope", "scope.mode"),
        (BUSY, "/later", "blocked host", "left alone until"),
        (BUSY, "/unknown", "blocked host", "left alone until"),
        (CAPPED, "/more", "page cap", "max_pages"),
        (CAPPED, "/unknown", "page cap", "max_pages"),
    ],
)
def test_verdicts(crawled, host, path, verdict, words):
    web, folder = crawled
    with Crawl.open(folder / "crawl") as crawl:
        found = explain(crawl, web.url(host, path))
    assert found.verdict == verdict
    assert words in found.why


def test_show_prints_the_page_record_attempt_and_host(crawled):
    web, folder = crawled
    shown = jobstream("show", web.url(A).removeprefix("http://"), cwd=folder).stdout
    for part in ("Fetched and stored", "\nPage\n", "\nRecord\n", "\nLast attempt\n", "\nHost\n", "Home", "127.0.0.1"):
        assert part in shown
    assert "\x9b" not in shown


def test_show_names_the_page_that_links_to_an_unknown_url(crawled):
    web, folder = crawled
    found = json.loads(jobstream("show", web.url(A, "/3"), "--format", "json", cwd=folder).stdout)
    assert (found["record"], found["linked_from"]) == (None, web.url(A, "/2"))


def test_what_is_no_url_is_bad_input(crawled):
    assert "is not a URL" in jobstream("show", "some words", cwd=crawled[1], code=2).stderr
