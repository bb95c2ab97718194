import pytest

from crawl_ops.errors import JobStreamError
from crawl_ops.steps.fetch import fetch
from crawl_ops.steps.merge import merge
from crawl_ops.steps.updatedb import updatedb
from tests.support.crawls import seeded
from tests.support.steps import batch_through, closed_batch, pages, written

TWO_SPLITS = {"plan.split_size": 1, "plan.fetch_merge": 2}


def test_it_stages_the_next_version_with_every_split_and_commits_nothing(web, tmp_path):
    crawl = seeded(tmp_path / "crawl", *pages(web, 2), settings=TWO_SPLITS)
    batch, master = batch_through(updatedb, crawl), crawl.current()
    staged = merge(crawl, batch.number)
    assert (staged.version, staged.closed_batch, staged.count("fetched")) == (master.version + 1, batch.number, 2)
    assert tuple(segment.name for segment in staged.segments) == batch.splits
    assert crawl.current() == master


def test_a_repeat_gives_the_same_version_until_one_of_its_files_is_lost(web, tmp_path):
    crawl = seeded(tmp_path / "crawl", *pages(web, 1))
    batch = batch_through(updatedb, crawl)
    staged, before = merge(crawl, batch.number), written(crawl)
    assert merge(crawl, batch.number) == staged
    assert written(crawl) == before

    crawl.fs.delete(staged.regions()[0].file.path)
    again = merge(crawl, batch.number)
    assert (again.version, again.count("fetched")) == (staged.version, 1)
    assert all(crawl.fs.stat(file.path) for file in again.files())


def test_it_does_nothing_once_the_batch_is_closed(crawl):
    batch = closed_batch(crawl)
    before = written(crawl)
    assert merge(crawl, batch.number) is None
    assert written(crawl) == before


def test_it_names_the_split_whose_updatedb_has_not_run(web, tmp_path):
    crawl = seeded(tmp_path / "crawl", *pages(web, 2), settings=TWO_SPLITS)
    batch = batch_through(fetch, crawl)
    first, second = batch.splits
    updatedb(crawl, first)
    with pytest.raises(JobStreamError, match=f"Split {second} has no updates yet"):
        merge(crawl, batch.number)


def test_a_batch_that_was_never_planned_is_refused(web, tmp_path):
    crawl = seeded(tmp_path / "crawl", *pages(web, 1))
    with pytest.raises(JobStreamError, match=r"has no batch 1\. Trigger a new run"):
        merge(crawl, 1)
