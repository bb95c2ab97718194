import pytest

from crawl_ops.fetching.workers.digests import bytes_signature, content_hash, text_signature
from crawl_ops.fetching.workers.rows import parsed_columns
from tests.support.crawls import crawled, rows

PNG = b"\x89PNG\r\n\x1a\n"
RTF = rb"{\rtf1 Tide tables}"
A = "http://a.example"


@pytest.mark.parametrize(
    ("path", "disposition", "title"),
    [
        ("/d/Tide%20tables%C3%A9.png?v=a/b", "", "Tide tablesé.png"),
        ("/caf%E9+1.png", "", "café+1.png"),
        ("/d/", "", None),
        ("/get", "inline", "get"),
        ("/get", 'attachment; filename=""', "get"),
        ("/get", "attachment; FileName=a.png", "a.png"),
        ("/get", "filename=a.png", "a.png"),
        ("/get", 'attachment; filename="a; \\"b\\" é.png"; size=3', 'a; "b" é.png'),
        ("/get", 'attachment; filename="a%20b 100%.png"', "a b 100%.png"),
        ("/get", "attachment; filename=e.png; filename*=UTF-8''%E2%82%AC%2520.png", "€%20.png"),
        ("/get", "attachment; filename*=iso-8859-1'fr'%E9.png; filename=e.png", "é.png"),
        ("/get", "attachment; filename*=nonsense''a.png", "a.png"),
        ("/get", "attachment; filename*=a; filename*0=b", "get"),
        ("/get", 'attachment; filename="../up/a.png"', "a.png"),
        ("/get", 'attachment; filename="C:\\files\\a.png"', "a.png"),
        ("/a%00%1B%0Ab.png", "", "a b.png"),
    ],
)
def test_a_download_without_a_title_takes_its_file_name(parse, path, disposition, title):
    assert parse(PNG, "", {"content-disposition": disposition}, A + path).title == title


@pytest.mark.parametrize(
    ("body", "label", "title"),
    [
        (RTF, "", "name"),
        ("word " * 100, "text/plain", "name"),
        ("%PDF-1.4 and no more", "", "name"),
        ("First line\nmore", "text/plain", "First line"),
        ("<html><p>text", "text/html", None),
        ("<urlset></urlset>", "text/xml", None),
    ],
)
def test_only_an_untitled_download_is_named(parse, body, label, title):
    assert parse(body, label, url=f"{A}/name").title == title


@pytest.fixture
def digests(parse):
    def digests(path, body):
        parsed, signature = parse(body, "", url=A + path), bytes_signature(A + path, body)
        row = parsed_columns(parsed) | {"signature": signature, "truncated_by": None}
        return text_signature(A + path, body, parsed, signature), content_hash(row, None)

    return digests


def test_textless_files_of_one_name_are_not_the_same(digests):
    assert not set(digests("/1/logo.png", PNG + b"1")) & set(digests("/2/logo.png", PNG + b"2"))


def test_a_document_under_two_names_is_the_same(digests):
    assert digests("/a.rtf", RTF) == digests("/b.rtf", RTF + b"\n")


def test_a_crawl_stores_file_names_and_finds_only_true_duplicates(web, tmp_path):
    files = {"/1/logo": PNG + b"1", "/2/logo": PNG + b"2", "/a": RTF, "/copy": RTF}
    for path, body in files.items():
        web.route("a.localhost", path, headers={"Content-Type": "application/octet-stream"}, body=body)
    index = "".join(f"- [File](.{path})\n" for path in files).encode()
    seed = web.route("a.localhost", "/llms.txt", headers={"Content-Type": "text/plain"}, body=b"# Files\n" + index)
    crawl = crawled(tmp_path / "c", seed)
    assert rows(crawl, "SELECT title FROM pages ORDER BY title") == [
        ("Files",),
        ("a",),
        ("copy",),
        ("logo",),
        ("logo",),
    ]
    duplicates = rows(crawl, "SELECT title FROM pages JOIN crawldb USING (url) WHERE status = 'duplicate'")
    assert duplicates in ([("a",)], [("copy",)])
