import json
import shutil
from dataclasses import replace

import pytest
from warcio.archiveiterator import ArchiveIterator

import crawl_ops
from crawl_ops.operations.seeding import inject_seeds
from crawl_ops.sinks.sink import feed_sink
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.feed import Cursor, why_start_over
from crawl_ops.upkeep.cleanup import clean_up
from tests.support.cli import jobstream
from tests.support.crawls import crawled, rows, run
from tests.support.web import Web

HOST = "a.localhost"


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """A crawl as it was at first, and after two recrawls in which pages changed, vanished and appeared."""
    folder = tmp_path_factory.mktemp("history")
    with Web() as web:
        paths = ["/same", "/edited", "/gone", "/moved", "/back", "/twin"]
        crawl = crawled(folder / "after", *(web.page(HOST, path, title="Page") for path in paths))
        shutil.copytree(folder / "after", folder / "before")
        web.page(HOST, "/edited", title="Edited", links=["/new", "/brief"])
        web.page(HOST, "/new", title="Page")
        web.page(HOST, "/brief")
        web.page(HOST, "/twin", title="Page", text=f"This is /same on {HOST}.")
        web.route(HOST, "/moved", status=301, headers={"Location": "/same"})
        web.remove(HOST, "/gone")
        web.remove(HOST, "/back")
        run(crawl, adddays=40)
        web.remove(HOST, "/brief")
        web.page(HOST, "/back", title="Page", text="Here again")
        run(crawl, adddays=100)
    return folder


def cursor_of(location):
    return str(Cursor.at(Crawl.open(location).current()))


def follow(copy, location, since=None, **options):
    with crawl_ops.open_crawl(location) as crawl:
        changes = crawl.changes(since, **options)
        if changes.start_over:
            copy.clear()
        for row in changes:
            if row.pop("change") == "removed":
                copy.pop(row["url"], None)
            else:
                copy[row["url"]] = row
    return changes


@pytest.mark.parametrize("where", [None, "title = 'Page'"])
@pytest.mark.servers
def test_a_copy_kept_from_changes_equals_a_rebuilt_one(history, where):
    kept, rebuilt = {}, {}
    first = follow(kept, history / "before", where=where)
    second = follow(kept, history / "after", first.cursor, where=where)
    follow(rebuilt, history / "after", where=where)

    assert (first.start_over, second.start_over) == (True, False)
    assert kept == rebuilt
    texts = rows(Crawl.open(history / "after"), f"SELECT url, text FROM pages WHERE {where or 'true'}")
    assert {url: page["text"] for url, page in kept.items()} == dict(texts)
    assert sum(page["duplicate"] for page in kept.values()) == 1
    assert list(crawl_ops.open_crawl(history / "after").changes(second.cursor)) == []


def test_each_page_is_named_once_with_what_became_of_it(history, tmp_path):
    since = cursor_of(history / "before")
    ran = jobstream("export", "out.jsonl", "-m", history / "after", "--since", since, cwd=tmp_path)
    changes = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())

    assert ran.stdout == cursor_of(history / "after") + "\n"
    named = [(row["url"].rpartition("/")[2], row["change"]) for row in changes]
    # Either twin may be the one that became a duplicate.
    assert sorted(pair for pair in named if pair != ("same", "changed")) == [
        ("back", "changed"),
        ("brief", "removed"),
        ("edited", "changed"),
        ("gone", "removed"),
        ("moved", "removed"),
        ("new", "added"),
        ("twin", "changed"),
    ]
    jobstream("export", "out.warc", "-m", history / "after", "--since", since, cwd=tmp_path)
    with (tmp_path / "out.warc").open("rb") as stream:
        assert [record.rec_type for record in ArchiveIterator(stream)].count("metadata") == 3


def test_a_cursor_file_follows_the_crawl_and_a_reset_row_says_to_start_over(history, tmp_path):
    def changes(name):
        ran = jobstream("export", "-", "-m", history / name, "--cursor-file", "cursor", cwd=tmp_path)
        return [json.loads(line)["change"] for line in ran.stdout.splitlines()], ran.stderr

    assert changes("after")[0] == ["added"] * 5
    assert changes("after")[0] == []
    restored, said = changes("before")
    assert restored == ["reset"] + ["added"] * 6
    assert "Start over: the cursor is ahead" in said


def test_a_cursor_that_the_feed_cannot_follow_is_known_for_one(history, tmp_path):
    crawl = Crawl.open(shutil.copytree(history / "before", tmp_path / "restored"))
    shared, elsewhere = Cursor.parse(cursor_of(history / "before")), Cursor.parse(cursor_of(history / "after"))
    while crawl.current().version <= elsewhere.version:
        inject_seeds(crawl, None, overrides={"fetch.delay": crawl.current().version})
        if crawl.current().version >= elsewhere.version:
            assert "history" in why_start_over(crawl, crawl.current(), elsewhere)
    clean_up(crawl, grace=-1)
    master = crawl.current()

    assert why_start_over(crawl, master, shared) is None
    assert "history" in why_start_over(crawl, master, elsewhere)
    assert "another crawl" in why_start_over(crawl, master, replace(shared, crawl_id="0"))
    assert "expired" in why_start_over(crawl, replace(master, feed_start=master.version), shared)


class Titles:
    """A sink that keeps a title for each URL."""

    target = "titles"

    def __init__(self):
        self.held, self.fails = {}, False

    def clear(self):
        self.held.clear()

    def write(self, rows):
        self.held.update(zip(rows["url"].to_pylist(), rows["title"].to_pylist(), strict=True))

    def remove(self, rows):
        for url in rows["url"].to_pylist():
            self.held.pop(url, None)

    def commit(self):
        if self.fails:
            raise ConnectionError


def test_a_sinks_cursor_moves_only_once_it_has_everything(history, tmp_path):
    sink, folder = Titles(), shutil.copytree(history / "before", tmp_path / "crawl")
    sink.held["stale"] = "from before"
    assert feed_sink(Crawl.open(folder), sink).started_over
    crawl = Crawl.open(shutil.copytree(history / "after", folder, dirs_exist_ok=True))

    for rebuild in (False, True):
        held, sink.fails = dict(sink.held), True
        with pytest.raises(ConnectionError):
            feed_sink(crawl, sink, rebuild=rebuild)
        sink.held, sink.fails = {} if rebuild else held, False
        assert bool(feed_sink(crawl, sink).started_over) == rebuild
        assert sink.held == dict(rows(crawl, "SELECT url, title FROM pages"))

    again = feed_sink(crawl, sink)
    assert (again.written, again.removed) == (0, 0)
