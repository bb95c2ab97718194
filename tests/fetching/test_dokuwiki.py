"""A real wiki behind its login."""

import re

import pytest

from tests.servers import dokuwiki
from tests.support.bad_days import Copy, held
from tests.support.crawls import crawled, rows, run, seeded

pytestmark = pytest.mark.servers

HOST, PAGES = "wiki.localhost", 18
LOGIN = {"url": "/doku.php?do=login", "fields": {"u": dokuwiki.USER, "p": "${WIKI_PASSWORD}"}, "check": "Logged in as"}


@pytest.fixture
def wiki(monkeypatch):
    monkeypatch.setenv("WIKI_PASSWORD", dokuwiki.PASSWORD)
    with dokuwiki.serving() as wiki:
        wiki.write("start", "====== Start ======\n" + "".join(f"  * [[page{n}]]\n" for n in range(PAGES)))
        for n in range(PAGES):
            wiki.write(f"page{n}", f"====== Page {n} ======\nThe secret of page {n}.")
        yield wiki


def secrets(crawl):
    return rows(crawl, "SELECT count(*) FROM pages WHERE url SIMILAR TO '.*[?]id=page[0-9]+' AND text LIKE '%secret%'")[
        0
    ][0]


def assert_whole(crawl):
    assert (secrets(crawl), rows(crawl, "SELECT url FROM pages WHERE text LIKE '%Permission Denied%'")) == (PAGES, [])


@pytest.mark.parametrize("obey_nofollow", [True, False])
def test_it_is_crawled_with_one_login_and_never_logged_out(wiki, tmp_path, obey_nofollow):
    settings = {f"hosts.{HOST}.login": LOGIN, "scope.obey_nofollow": obey_nofollow, "scope.max_depth": 1}
    crawl = crawled(tmp_path / "c", wiki.url, settings=settings)
    assert (secrets(crawl), held(crawl), wiki.logins()) == (PAGES, {}, 1)
    assert "do=logout" not in wiki.log.read_text()


@pytest.mark.parametrize("check", [LOGIN["check"], None])
def test_a_session_that_is_ended_in_mid_fetch_costs_no_page(wiki, tmp_path, check):
    wiki.end_sessions(after=12)
    crawl = crawled(tmp_path / "c", wiki.url, settings={f"hosts.{HOST}.login": LOGIN | {"check": check}})
    assert_whole(crawl)
    assert wiki.logins() == 2

    copy = Copy(crawl, ignore_noise=True)
    wiki.write("page3", "====== Page 3 ======\nA new secret.")
    wiki.end_sessions(after=12)
    run(crawl, adddays=31)
    assert_whole(crawl)
    assert [url for url in copy.update() if re.search(r"\?id=\w+$", url)] == [f"{wiki.url}?id=page3"]


def test_a_wrong_password_or_an_expired_cookie_holds_it(wiki, tmp_path, monkeypatch):
    crawl = crawled(tmp_path / "c", wiki.url, settings={f"hosts.{HOST}.login": LOGIN})
    copy = Copy(crawl)
    monkeypatch.setenv("WIKI_PASSWORD", "wrong")
    run(crawl, adddays=31)
    assert (held(crawl), copy.update()) == ({HOST: "login"}, {})

    monkeypatch.setenv("WIKI_COOKIE", "DokuWiki=expired")
    run(seeded(tmp_path / "c", settings={f"hosts.{HOST}.login": "", f"hosts.{HOST}.headers.Cookie": "${WIKI_COOKIE}"}))
    assert held(crawl) == {HOST: "login"} and not [url for url in copy.update() if "doku.php" in url]
    assert_whole(crawl)
