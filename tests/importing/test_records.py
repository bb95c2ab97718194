from datetime import UTC, datetime

import pyarrow as pa
import pytest

from crawl_ops.errors import InputError
from crawl_ops.importing.records import Imported, import_records
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.filesystems.locations import open_filesystem
from crawl_ops.storage.schemas import CRAWLDB, PAGE_CONTENT
from crawl_ops.upkeep.remove import remove_host
from tests.support.crawls import record, rows

A, B = "http://a.localhost/docs/a", "http://a.localhost/docs/b"
TYPES = {field.name: field.type for field in (*CRAWLDB, *PAGE_CONTENT)}


def batch(*records):
    return pa.RecordBatch.from_pylist(list(records), pa.schema({name: TYPES[name] for row in records for name in row}))


def fetched(url, day, **columns):
    return {"url": url, "status": "fetched", "last_fetch": datetime(2020, 1, day, tzinfo=UTC), **columns}


@pytest.fixture
def crawl(tmp_path):
    with Crawl(open_filesystem(str(tmp_path / "crawl"))) as crawl:
        yield crawl


def test_a_url_alone_is_enough_and_is_neither_a_seed_nor_trusted(crawl):
    said = []
    given = batch({"url": A}, {"url": "HTTP://A.localhost/docs/b"}, {"url": "ftp://a.localhost/"})
    assert import_records(crawl, [given], on_bad=said.append) == Imported(records=2, added=2, pages=0, bad=1)
    assert "ftp" in said[0]
    assert rows(crawl, "SELECT DISTINCT status, depth, site FROM crawldb") == [("unfetched", 1, A[:-1])]
    assert rows(crawl, "SELECT url, trusted FROM sites") == [(A[:-1], False)]


def test_the_latest_fetch_wins_with_its_page_and_a_repeat_changes_nothing(crawl):
    given = [
        batch(fetched(A, 2, content=b"new", metadata={"team": "blue"}), fetched(B, 2)),
        batch(fetched(A, 1, content=b"old", metadata={"team": "red", "topic": "x"})),
    ]
    assert import_records(crawl, given) == Imported(records=3, added=2, pages=1, bad=0)
    assert rows(crawl, "SELECT url, content FROM pages") == [(A, b"new")]
    assert dict(record(crawl, A)["metadata"]) == {"team": "blue", "topic": "x"}
    version = crawl.current().version
    import_records(crawl, given)
    assert crawl.current().version == version

    import_records(crawl, [batch(fetched(A, 3, score=7.0), fetched(B, 1, score=7.0))])
    assert rows(crawl, "SELECT score FROM crawldb ORDER BY url") == [(7.0,), (0.0,)]
    assert rows(crawl, "SELECT content FROM pages") == [(b"new",)]
    import_records(crawl, [batch(fetched(A, 4, status="gone"))])
    assert rows(crawl, "FROM pages") == []


def test_a_source_that_fails_halfway_or_is_empty_makes_no_crawl(crawl):
    def failing():
        yield batch({"url": A})
        raise InputError("cut short")

    for source in (failing(), []):
        with pytest.raises(InputError):
            import_records(crawl, source)
    assert not crawl.exists()


def test_a_removed_host_returns_with_its_records(crawl):
    import_records(crawl, [batch({"url": A})])
    remove_host(crawl, "a.localhost")
    assert import_records(crawl, [batch({"url": A})]).added == 1
    assert crawl.current().removed_hosts == ()
