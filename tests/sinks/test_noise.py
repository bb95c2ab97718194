"""content_hash: what is a change, and what is only noise."""

import json

import pytest

from tests.support.bad_days import Copy
from tests.support.cli import jobstream
from tests.support.crawls import crawled, record, rows, run, seeded, statuses

A = "a.localhost"
PAGE = """<!doctype html><title>{title}</title><meta name=csrf-token content={token}>{robots}
<script type="application/ld+json">{data}</script><script nonce={token}>show("{advert}")</script>
<nav><a href="{menu}">Menu</a></nav>
<div class="{style}"><h1>Kettle</h1><p>{text}</p><span itemprop=sku content={sku}></span><button>{button}</button>
<a href="{file}?session={token}">Manual</a><div class=ad>{advert}</div><p class=views>{views} views</p></div>
<form><input type=hidden name=token value={token}></form><footer>Made at {clock}</footer>"""
FIRST = {"title": "Kettle", "token": "t1", "robots": "", "data": '{"price": 10, "name": "Kettle"}', "advert": "Buy"}
FIRST |= {
    "menu": "/token",
    "style": "red",
    "text": "Boils.",
    "sku": 1,
    "button": "Order",
    "file": "//x.localhost/1.pdf",
}
FIRST |= {"views": 1, "clock": "10:00"}
NOISE = {"token": "t2", "advert": "Sell", "clock": "11:00", "style": "blue", "menu": "/new"}
CHANGES = {"title": "Pot", "text": "Leaks.", "data": '{"price": 11, "name": "Kettle"}', "sku": 2, "button": "Sold out"}
CHANGES |= {"file": "//x.localhost/2.pdf", "robots": "<meta name=robots content=noindex>", "views": 2}


def serve(web, edits):
    """One page for each kind of edit."""
    pages = {name: FIRST | ({name: edits[name]} if name in edits else {}) for name in NOISE | CHANGES}
    return [web.route(A, f"/{name}", body=PAGE.format(**page) + f"<p>{name}</p>") for name, page in pages.items()]


def names(changes):
    return {url.rpartition("/")[2] for url, change in changes.items() if change == "changed"}


@pytest.mark.servers
def test_ignore_noise_keeps_only_real_changes_from_the_first_recrawl_on(web, tmp_path):
    web.page(A, "/new")
    crawl = crawled(tmp_path / "crawl", *serve(web, {}))
    assert rows(crawl, "SELECT count(content_hash) FROM pages") == [(0,)]
    plain, quiet, rare = Copy(crawl), Copy(crawl, ignore_noise=True), Copy(crawl, ignore_noise=True)
    cursor = jobstream("export", "all.jsonl", "--since", "start", cwd=tmp_path).stdout.strip()
    for edits in (NOISE | CHANGES, {}):
        serve(web, edits)
        run(crawl, adddays=31)
        assert (names(plain.update()), names(quiet.update())) == (set(NOISE | CHANGES), set(CHANGES))
        if edits:
            lines = jobstream("export", "-", "--since", cursor, "--ignore-noise", cwd=tmp_path).stdout.splitlines()
            assert names({row["url"]: row["change"] for row in map(json.loads, lines)}) == set(CHANGES)
    assert names(rare.update()) == set()  # Each has changed back.
    assert "--since" in jobstream("export", "-", "--ignore-noise", cwd=tmp_path, code=2).stderr


@pytest.mark.parametrize("from_the_start", [True, False])
@pytest.mark.servers
def test_compare_content_stores_no_copy_for_noise_and_still_finds_new_links(web, tmp_path, from_the_start):
    settings = {"recrawl.compare": "content", "recrawl.ignore": ".views"}
    new = web.page(A, "/new")
    crawl = crawled(tmp_path / "c", *serve(web, {}), settings=settings if from_the_start else {})
    copy = Copy(crawl)
    serve(web, NOISE | CHANGES)
    (report, *_) = run(seeded(tmp_path / "c", settings=settings), adddays=31)
    assert names(copy.update()) == set(CHANGES) - {"views"} and new in copy.pages
    assert statuses(crawl)[web.url(A, "/clock")] == "notmodified" and report.batch.outcomes["notmodified"] == 6
    assert b"10:00" in record(crawl, web.url(A, "/clock"), "pages")["content"]


@pytest.mark.servers
def test_a_new_selector_works_on_the_next_recrawl(web, tmp_path):
    crawl = crawled(tmp_path / "c", *serve(web, {}))
    serve(web, {"views": 2})
    run(crawl, adddays=31)
    quiet = Copy(seeded(tmp_path / "c", settings={"recrawl.ignore": ["p.views, .other"]}), ignore_noise=True)
    serve(web, {"views": 3})
    run(crawl, adddays=31)
    assert quiet.update() == {}
    assert "not a CSS selector" in jobstream("run", "-m", tmp_path / "c", "-D", "recrawl.ignore=p..x", code=2).stderr


@pytest.mark.servers
def test_the_adaptive_schedule_goes_by_the_content(web, tmp_path):
    crawl = crawled(tmp_path / "c", *serve(web, {}), settings={"recrawl.schedule": "adaptive"})
    serve(web, {"clock": "11:00", "text": "Leaks."})
    run(crawl, adddays=31)
    assert [record(crawl, web.url(A, path))["fetch_interval"] / 86400 for path in ("/clock", "/text")] == [42, 24]


@pytest.mark.servers
def test_a_file_without_text_goes_by_its_bytes(web, tmp_path):
    image = web.route(A, "/image", headers={"Content-Type": "image/png"}, body=b"\x89PNG\r\n\x1a\n1")
    crawl = crawled(tmp_path / "c", image)
    quiet = Copy(crawl, ignore_noise=True)
    web.route(A, "/image", headers={"Content-Type": "image/png"}, body=b"\x89PNG\r\n\x1a\n2")
    run(crawl, adddays=31)
    assert quiet.update() == {image: "changed"}
