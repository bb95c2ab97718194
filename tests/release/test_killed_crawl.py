"""A crawl that release 0.1.0 left in mid-batch is resumed by every later one.

tests/fixtures/format-1-killed is never rewritten. The release made it with `--no-airflow`, from the site in `shop`:

1. `inject` of FIRST_BATCH, then `run --batches 1 -D scope.exclude=/cart`, which merged one split and found nine items.
2. `run -s 3`, which opened a batch of three splits. The server held back its sixth answer, and once the fifth was in a
   chunk the process and its parser got SIGKILL.

So the first split is sealed and updated, the second has two chunks and left the crawl's lease held, and the third has
not begun. Only the machine's name was changed afterwards, in the leases and in the name of the scratch folder.

The crawl's `fetch.proxy` is `${SHOP_PROXY}`, so a server on any port can answer for it with no change of settings.
Its clock read January 2025. Its lease, its robots.txt and the 30 days to a recrawl have all run out for good, so
nothing here depends on today's date.
"""

import json
import os
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from crawl_ops import open_crawl
from tests.support.cli import jobstream
from tests.support.web import html

SITE = "http://shop.localhost"
FIRST_BATCH = {"/": "fetched", "/about": "duplicate", "/about-copy": "fetched", "/logo.png": "fetched"}
FIRST_BATCH |= {"/private": "gone", "/cart": "unfetched"}
FIRST_PAGES = ["/", "/about", "/about-copy", "/logo.png"]
SAVED = ["/item/1", "/item/3", "/item/6", "/item/2", "/item/5"]
UNSAVED = ["/item/4", "/item/7", "/item/8", "/item/9"]
ITEMS = sorted(SAVED + UNSAVED)
REVIEWS = [f"{item}/reviews" for item in ITEMS]


def shop(request):
    path = urlsplit(request.path).path
    if path == "/robots.txt":
        request.respond(headers={"Content-Type": "text/plain"}, body="User-agent: *\nDisallow: /private\n")
    elif path == "/":
        request.respond(body=html("The shop", "Welcome.", [*ITEMS, "/cart"]))
    elif path in ("/about", "/about-copy"):
        request.respond(body=html("About us", "We sell things."))
    elif path == "/logo.png":
        request.respond(headers={"Content-Type": "image/png"}, body=b"\x89PNG\r\n\x1a\n" + bytes(16))
    else:
        links = [f"{path}/reviews", "/cart", "/private"] if path in ITEMS else []
        request.respond(body=html(path, f"This is {path}.", links))


@pytest.fixture(params=[None, (1_737_745_630,) * 2], ids=["files just copied", "files as old as the crawl"])
def folder(request, tmp_path, web, monkeypatch):
    """A copy of the crawl, with its site served. Clean-up goes by a file's age, which a checkout does not keep."""
    web.route("shop.localhost", "*", shop)
    monkeypatch.setenv("SHOP_PROXY", web.url("127.0.0.1"))
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1-killed", tmp_path / "crawl")
    for path in folder.rglob("*"):
        os.utime(path, request.param)
    return folder


def by_path(folder, view, column):
    with open_crawl(folder) as crawl:
        rows = crawl.sql(f"SELECT url, {column} AS value FROM {view}").to_pylist()
    values = {row["url"].removeprefix(SITE): row["value"] for row in rows}
    assert len(values) == len(rows)
    return values


def requested(web):
    """The pages asked for since the last call, sorted."""
    paths = sorted(urlsplit(entry.path).path for entry in web.log)
    web.log.clear()
    return [path for path in paths if path != "/robots.txt"]


def test_it_is_whole_and_shows_its_open_batch(folder):
    jobstream("check", "-m", folder)
    status = json.loads(jobstream("status", "--format", "json", "-m", folder).stdout)
    assert (status["batches"], status["fetching"]) == (1, False)
    splits = [(split["state"], split["pages"], split["queued"]) for split in status["splits"]]
    assert splits == [("fetched", 3, 0), ("fetching", 2, 1), ("waiting", 0, 3)]
    assert by_path(folder, "crawldb", "status") == FIRST_BATCH | dict.fromkeys(ITEMS, "unfetched")


@pytest.mark.servers
def test_it_resumes_without_fetching_what_was_saved_and_then_recrawls(folder, web):
    jobstream("run", "--no-airflow", "--batches", 1, "-m", folder)
    assert requested(web) == UNSAVED
    statuses = FIRST_BATCH | dict.fromkeys(ITEMS, "fetched") | dict.fromkeys(REVIEWS, "unfetched")
    assert by_path(folder, "crawldb", "status") == statuses
    titles = {"/": "The shop", "/about": "About us", "/about-copy": "About us", "/logo.png": None}
    titles |= {item: item for item in ITEMS}
    assert by_path(folder, "pages", "title") == titles
    assert by_path(folder, "pages WHERE note IS NOT NULL", "note") == {
        "/logo.png": "not parsed: no parser for image/png"
    }
    reasons = {"/private": "disallowed by robots.txt", "/cart": "matches scope.exclude"}
    assert by_path(folder, "crawldb WHERE reason IS NOT NULL", "reason") == reasons
    assert sorted(by_path(folder, "fetches WHERE url LIKE '%/item/%'", "outcome")) == ITEMS
    jobstream("check", "-m", folder)

    # What the release fetched is due again by now, and must be recognised as unchanged.
    jobstream("run", "--no-airflow", "-m", folder)
    assert requested(web) == sorted(FIRST_PAGES + SAVED + REVIEWS)
    statuses |= dict.fromkeys([*FIRST_PAGES, *SAVED], "notmodified") | dict.fromkeys(REVIEWS, "fetched")
    assert by_path(folder, "crawldb", "status") == statuses | {"/about": "duplicate"}
    assert by_path(folder, "pages", "title") == titles | {review: review for review in REVIEWS}
    jobstream("check", "-m", folder)
    jobstream("check", "-m", f"{folder}-backup")


def test_abandoning_its_batch_keeps_what_was_saved(folder, web):
    jobstream("run", "--no-airflow", "--abandon", "-m", folder)
    assert web.log == []
    assert sorted(by_path(folder, "pages", "title")) == sorted(FIRST_PAGES + SAVED)
    jobstream("check", "-m", folder)
