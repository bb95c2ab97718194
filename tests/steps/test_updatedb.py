import pytest

from crawl_ops.errors import JobStreamError
from crawl_ops.steps.fetch import fetch
from crawl_ops.steps.generate import generate
from crawl_ops.steps.updatedb import updatedb
from tests.support.crawls import seeded
from tests.support.steps import closed_batch, pages, split_through, written


def test_it_has_one_update_for_each_fetched_url_and_each_link_in_scope_and_commits_nothing(web, tmp_path):
    seeds = [web.page("a.localhost", path, links=["/new", web.url("b.localhost")]) for path in ("/", "/other")]
    crawl = seeded(tmp_path / "crawl", *seeds, settings={"fetch.follow": False})
    split, master = split_through(fetch, crawl), crawl.current()
    assert updatedb(crawl, split) == 3
    assert crawl.current() == master


def test_a_repeat_gives_the_same_count_and_writes_nothing(web, tmp_path):
    crawl = seeded(tmp_path / "crawl", *pages(web, 2))
    split = split_through(updatedb, crawl)
    before = written(crawl)
    assert updatedb(crawl, split) == 2
    assert written(crawl) == before


def test_it_does_nothing_once_the_batch_is_closed(crawl):
    (split,) = closed_batch(crawl).splits
    before = written(crawl)
    assert updatedb(crawl, split) == 0
    assert written(crawl) == before


def test_before_fetch_it_names_the_task_to_run(web, tmp_path):
    crawl = seeded(tmp_path / "crawl", *pages(web, 1))
    split = split_through(generate, crawl)
    with pytest.raises(JobStreamError, match=f"Split {split} is not fetched yet.* its fetch task"):
        updatedb(crawl, split)
