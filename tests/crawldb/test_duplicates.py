import pytest

from crawl_ops.search.documents import document_changes
from tests.support.crawls import crawled, run, statuses

A = "a.localhost"


def indexed(crawl):
    return [url for batch in document_changes(crawl, None).documents() for url in batch["url"].to_pylist()]


@pytest.mark.parametrize("failing", ["the kept one", "the duplicate"])
@pytest.mark.servers
def test_of_two_equal_pages_one_is_indexed_while_either_fails(web, tmp_path, failing):
    crawl = crawled(tmp_path / "c", *(web.page(A, path, title="Same", text="Same") for path in ("/a", "/bb")))
    (kept,) = indexed(crawl)
    url = kept if failing == "the kept one" else next(url for url in statuses(crawl) if url != kept)
    path = url.removeprefix(web.url(A, ""))
    web.route(A, path, status=500)
    run(crawl, adddays=30)
    assert indexed(crawl) == [kept]
    web.page(A, path, title="Same", text="Same")
    run(crawl, adddays=30)
    assert len(indexed(crawl)) == 1


def test_a_failing_duplicate_returns_when_the_kept_page_goes(web, tmp_path):
    head = f'<link rel="canonical" href="{web.url(A, "/a")}">'
    kept, other = (web.page(A, path, title="Same", text="Same", head=head) for path in ("/a", "/b"))
    crawl = crawled(tmp_path / "c", kept, other, web.page(A, "/well"))
    web.route(A, "/a", status=410)
    web.route(A, "/b", status=500)
    run(crawl, adddays=30)
    assert statuses(crawl)[other] == "unfetched"
    assert sorted(indexed(crawl)) == [other, web.url(A, "/well")]
