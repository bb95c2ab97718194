"""What a release stored opens, whole, in every later one.

tests/fixtures/format-1 is never rewritten. The product made it from three pages of shop.localhost and a redirect, a
dead link and a disallowed link, with the label team=blue; recrawled it after /news had changed; and ran `index`.
"""

import shutil
from pathlib import Path

import duckdb
import pytest

from crawl_ops import open_crawl
from crawl_ops.storage.crawl import Crawl
from tests.support.cli import jobstream
from tests.support.crawls import rows, run, seeded, statuses

SITE = "http://shop.localhost:8080"
STATUSES = {"/": "notmodified", "/about": "notmodified", "/news": "fetched", "/old": "redir_perm"}
STATUSES |= {"/missing": "gone", "/private": "gone"}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1", tmp_path / "crawl")


def test_its_views_hold_what_was_stored(folder):
    crawl = Crawl.open(folder)
    assert statuses(crawl) == {SITE + path: status for path, status in STATUSES.items()}
    assert rows(crawl, "SELECT title FROM pages ORDER BY url") == [("The shop",), ("About us",), ("Winter news",)]
    assert rows(crawl, "SELECT DISTINCT metadata['team'] FROM crawldb") == [("blue",)]
    assert rows(crawl, "SELECT (SELECT count(*) FROM links), (SELECT count(*) FROM fetches)") == [(5, 10)]
    assert rows(crawl, "SELECT host FROM hosts") == [("shop.localhost",)]
    assert crawl.current().settings.agent.contact == "ops@example.org"
    with open_crawl(folder) as reader:
        assert len(reader.table("pages")) == 3


def test_it_is_whole_and_can_be_searched_and_read_without_this_package(folder):
    assert jobstream("check", "-m", folder).returncode == 0
    assert f"{SITE}/news" in jobstream("search", "winter", "-m", folder).stdout
    db = duckdb.connect(config={"file_search_path": str(folder)})
    db.execute((folder / "views.sql").read_text())
    assert db.execute("SELECT count(*) FROM pages").fetchall() == [(3,)]


def test_it_can_be_crawled_on(folder, web):
    # Its own site is no longer served, so it is ruled out.
    crawl = seeded(folder, seed := web.page("a.localhost"), settings={"scope.exclude": "shop"})
    run(crawl)
    assert statuses(crawl) == {seed: "fetched", **{SITE + path: status for path, status in STATUSES.items()}}
    assert len(rows(crawl, "FROM pages")) == 4


def test_its_reasons_have_codes(folder):
    crawl = Crawl.open(folder)
    for view in ("crawldb", "fetches"):
        coded = rows(crawl, f"SELECT DISTINCT url, reason_code FROM {view} WHERE reason_code IS NOT NULL")
        assert coded == [(f"{SITE}/private", "disallowed")]
