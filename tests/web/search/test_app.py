import shutil

import pytest
import requests
from fastapi import FastAPI
from fastapi.testclient import TestClient

from crawl_ops.operations.seeding import prepare
from crawl_ops.operations.submissions import pending
from crawl_ops.search.indexer import update_index
from crawl_ops.web.search import live, search_app
from tests import servers
from tests.support.airflow import until
from tests.support.cli import jobstream, started
from tests.support.crawls import crawled
from tests.support.web import Web

HOSTILE = "</title><script>document.title='x'</script><img src=x onerror=alert(1)>\"'{{7*7}}"


@pytest.fixture(scope="module")
def crawl(tmp_path_factory):
    with Web() as web:
        hostile = web.page("a.localhost", "/x", title=HOSTILE, text=f"tiger {HOSTILE}") + "?a='1'&b=2"
        links = [
            (hostile, HOSTILE),
            web.page("a.localhost", "/" + "w" * 300, title="W" * 900, text="tiger " + "m" * 999),
        ]
        links += [web.page("a.localhost", f"/{number}", text=f"common {number}") for number in range(12)]
        settings = {"submissions.enabled": True, "submissions.max_pending": 2}
        crawl = crawled(
            tmp_path_factory.mktemp("web") / "crawl", web.page("a.localhost", links=links), settings=settings
        )
    update_index(crawl)
    return crawl


@pytest.fixture
def copy(crawl, tmp_path):
    return str(shutil.copytree(crawl.location, tmp_path / "crawl"))


@pytest.fixture(scope="module")
def client(crawl):
    outer = FastAPI()
    outer.mount("/under/here", search_app(crawl.location))
    return TestClient(outer, base_url="http://localhost/under/here/")


def test_the_json_route_pages_through_results(client):
    answer = client.get("search.json", params={"q": "common", "page": 2}).json()
    assert (answer["total"], answer["partial"], len(answer["results"])) == (12, False, 2)
    assert answer["results"][0]["highlights"] == [[0, 6]]


def test_a_page_has_a_strict_policy_and_only_relative_addresses_of_its_own(client):
    answer = client.get("", params={"q": "tiger"})
    assert answer.headers["content-security-policy"].startswith("default-src 'none'")
    assert not any(text in answer.text for text in ("<script", "<img", 'href="/', 'action="/'))
    assert client.get("style.css").headers["content-type"].startswith("text/css")


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("?q=%22%00%ff", 200),
        ("?q=common&page=9", 200),
        ("?q=x&page=-1", 400),
        ("?q=x&page=two", 400),
        (f"?q={'x' * 2000}", 400),
        ("search.json?q=x&limit=101", 400),
        ("page?url=javascript:alert(1)", 404),
        ("docs", 404),
    ],
    ids=lambda value: str(value)[:24],
)
def test_odd_requests_get_an_explanation(client, path, status):
    answer = client.get(path)
    assert answer.status_code == status
    assert "content-security-policy" in answer.headers


def test_proposals_are_bounded_and_only_from_the_page_itself_and_only_where_turned_on(copy):
    client = TestClient(search_app(copy))

    def post(url, **headers):
        return client.post("/submit", data={"url": url}, headers=headers).status_code

    assert (
        post("b.localhost", origin="http://c.localhost")
        == post("b.localhost", **{"sec-fetch-site": "cross-site"})
        == 403
    )
    assert [post(url) for url in ("word", "x" * 9000)] == [400, 413]
    assert [post(f"{name}.localhost", origin="http://testserver") for name in "bcd"] == [200, 200, 429]
    prepare(copy, overrides={"submissions.enabled": False})
    assert post("e.localhost") == client.get("/submit").status_code == 404


def test_the_page_builds_a_missing_index_and_follows_the_crawl(web, copy, monkeypatch):
    monkeypatch.setattr(live, "CHECK_SECONDS", 0)
    shutil.rmtree(f"{copy}/index")
    client = TestClient(search_app(copy))
    until(lambda: client.get("/search.json?q=common").json().get("total") == 12, "the index")
    crawled(copy, web.page("b.localhost", text="common"))
    until(lambda: client.get("/search.json?q=common").json().get("total") == 13, "the new page")


def test_a_missing_crawl_is_not_named_to_visitors(tmp_path):
    answer = TestClient(search_app(str(tmp_path / "hidden"))).get("/?q=x")
    assert answer.status_code == 503 and "hidden" not in answer.text


@pytest.mark.servers
@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_a_visitor_searches_reads_and_proposes_in_a_browser(copy, width, scheme):
    from playwright.sync_api import sync_playwright

    def check():
        assert page.locator("script, img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width

    def search(words):
        page.get_by_role("searchbox").fill(words)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        check()

    with started("serve", "-m", copy, "--port", 0) as server, sync_playwright() as playwright:
        address = server.stdout.readline().split()[-1]
        assert address.startswith("http://127.0.0.1:")
        assert requests.get(address, headers={"Host": "other.example"}).status_code == 400
        assert "Cannot listen" in jobstream("serve", "-m", copy, "--port", address[17:-1], code=2).stderr
        quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=servers.chromium(), args=quiet)
        page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
        page.set_default_timeout(120_000)
        asked, dialogs = [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
        page.goto(address)
        background = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (background == "rgb(255, 255, 255)") == (scheme == "light")

        search("common")
        page.get_by_role("link", name="Next").click()
        page.get_by_text("Page 2 of 2").wait_for()
        assert page.locator("mark").all_inner_texts() == ["common", "common"]
        search(HOSTILE)
        assert page.get_by_role("searchbox").input_value() == HOSTILE
        search("tiger")
        result = page.get_by_role("listitem").filter(has_text="onerror")
        assert result.get_by_role("heading").inner_text() == HOSTILE
        result.get_by_role("link", name="Stored text").click()
        assert page.locator(".inlinks bdi").inner_text() == page.locator("h1").inner_text() == HOSTILE
        check()

        page.get_by_role("link", name="Propose a site").click()
        page.locator("#url").fill("b.localhost")
        page.get_by_role("button", name="Propose").click()
        page.get_by_text("Thank you").wait_for()
        browser.close()
    assert dialogs == [] and all(url.startswith(address) for url in asked)
    assert [each.url for each in pending(prepare(copy).crawl)] == ["http://b.localhost/"]
