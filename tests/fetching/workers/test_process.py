import pytest

from tests.support.crawls import crawled, rows

A = "a.localhost"
GLUTTONS = {
    "text": ("text/plain", lambda: "\N{GRINNING FACE}".encode() + b"x\r" * 45_000_000),
    "html": ("text/html", lambda: b"<p>x" * 8_000_000),
}


@pytest.mark.parametrize(("media_type", "body"), GLUTTONS.values(), ids=GLUTTONS)
@pytest.mark.servers
def test_a_page_that_exhausts_parse_memory_is_stored_with_a_note_that_names_it(web, tmp_path, media_type, body):
    url = web.route(A, "/", headers={"Content-Type": media_type}, body=body())
    crawl = crawled(tmp_path / "c", url, settings={"parse.memory": "512MiB", "fetch.max_bytes": "100MB"})
    ((note,),) = rows(crawl, "SELECT note FROM pages")
    assert "parse.memory" in note
