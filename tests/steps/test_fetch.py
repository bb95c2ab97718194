import pytest

from crawl_ops.errors import JobStreamError
from crawl_ops.steps.fetch import fetch
from crawl_ops.steps.generate import generate
from crawl_ops.steps.inject import inject
from crawl_ops.storage.segments import SegmentFolder
from tests.support.crawls import crawled, rows, seeded
from tests.support.steps import batch_through, closed_batch, pages, split_through, written


def test_it_seals_a_segment_with_every_attempt_and_commits_nothing(web, tmp_path):
    crawl = seeded(tmp_path / "crawl", web.page("a.localhost", links=[*pages(web, 1), "/dead"]))
    split, master = split_through(generate, crawl), crawl.current()
    assert fetch(crawl, split) == 3
    assert sorted(web.paths()) == ["/", "/0", "/dead"]
    assert SegmentFolder(crawl, split).sealed().pages == 2
    assert crawl.current() == master


def test_a_repeat_gives_the_same_count_and_neither_asks_nor_writes(web, tmp_path):
    crawl = seeded(tmp_path / "crawl", *pages(web, 2))
    split = split_through(fetch, crawl)
    before = len(web.log), written(crawl)
    assert fetch(crawl, split) == 2
    assert (len(web.log), written(crawl)) == before


def test_it_does_nothing_once_the_batch_is_closed(made, crawl):
    (split,) = closed_batch(crawl).splits
    before = len(made.web.log), written(crawl)
    assert fetch(crawl, split) == 0
    assert (len(made.web.log), written(crawl)) == before


def test_before_generate_it_names_the_task_to_run_and_works_once_that_has(web, tmp_path):
    crawl = seeded(tmp_path / "crawl", *pages(web, 1))
    split = split_through(inject, crawl)
    with pytest.raises(JobStreamError, match=f"Split {split} has no fetch list yet.* its generate task"):
        fetch(crawl, split)
    assert not web.log
    generate(crawl, split)
    assert fetch(crawl, split) == 1


def test_any_error_beside_the_loop_ends_the_fetch(web, tmp_path, monkeypatch):
    crawl = seeded(tmp_path / "c", web.route("a.localhost", "/", lambda request: request.sleep(600)))
    (split,) = batch_through(generate, crawl).splits
    monkeypatch.setattr("crawl_ops.steps.fetch.checkpoints.stop_requested", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fetch(crawl, split)


def test_the_main_content_follows_the_settings_of_the_crawl_and_of_each_host(web, tmp_path):
    body = "<nav><a href=/>Home</a> <i>Ad</i></nav><main>Story <b>Tip</b></main>"
    urls = [web.route(host, "/", body=body) for host in ("a.localhost", "b.localhost")]
    settings = {"parse.markdown": True, "parse.main": "main", "parse.drop": "i", "parse.link_targets": False}
    own = {"hosts.b.localhost.main": "nav, main", "hosts.b.localhost.drop": "b"}
    crawl = crawled(tmp_path / "crawl", *urls, settings=settings | own)
    assert rows(crawl, "SELECT markdown FROM pages ORDER BY url") == [("Story **Tip**",), ("Home\n\nStory",)]
