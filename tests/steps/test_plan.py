from crawl_ops.batches.chain import Chain
from crawl_ops.steps.backup_rename import backup_rename
from crawl_ops.steps.inject import inject
from crawl_ops.steps.plan import plan
from tests.support.crawls import seeded
from tests.support.steps import RUN, batch_through, pages


def test_a_batch_is_cut_to_the_split_size_and_the_merge_width_and_commits_nothing(web, tmp_path):
    crawl = seeded(tmp_path / "crawl", *pages(web, 7), settings={"plan.split_size": 3, "plan.fetch_merge": 2})
    master = crawl.current()
    batch = plan(crawl, Chain.begin(), RUN)
    assert batch.number == 1
    assert [inject(crawl, split) for split in batch.splits] == [3, 3]
    assert crawl.current() == master


def test_another_run_joins_the_open_batch(web, tmp_path):
    crawl = seeded(tmp_path / "crawl", *pages(web, 1))
    batch = batch_through(plan, crawl)
    assert plan(crawl, Chain.begin(), "another run") == batch


def test_a_repeated_run_gets_its_closed_batch_and_a_new_run_gets_the_next(web, tmp_path):
    crawl = seeded(tmp_path / "crawl", *pages(web, 2), settings={"plan.split_size": 1, "plan.fetch_merge": 1})
    batch = batch_through(backup_rename, crawl)
    assert plan(crawl, batch.chain, RUN) == batch
    following = plan(crawl, batch.chain, "the next run")
    assert (following.number, following.scanned) == (2, False)


def test_a_run_that_found_nothing_due_finds_nothing_when_it_is_repeated(web, tmp_path):
    crawl, chain = seeded(tmp_path / "crawl", *pages(web, 1)), Chain.begin()
    batch_through(backup_rename, crawl)
    assert plan(crawl, chain, "an idle run") is None
    seeded(crawl.location, web.page("a.localhost", "/new"))
    assert plan(crawl, chain, "an idle run") is None
    assert plan(crawl, chain, "a new run").number == 2
