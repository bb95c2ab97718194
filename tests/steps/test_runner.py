import pytest

from crawl_ops.batches.chain import Chain
from crawl_ops.errors import InputError
from crawl_ops.steps.fetch import fetch
from crawl_ops.steps.generate import generate
from crawl_ops.steps.inject import inject
from crawl_ops.steps.plan import plan
from crawl_ops.steps.runner import abandon, run_chain
from tests.support.crawls import seeded, statuses
from tests.support.steps import batch_through, pages


def test_a_chain_reports_each_batch_until_nothing_is_due_and_a_repeat_fetches_nothing(web, tmp_path):
    crawl = seeded(tmp_path / "crawl", *pages(web, 2), settings={"plan.split_size": 1, "plan.fetch_merge": 1})
    chain, reports = Chain.begin(), []
    decision = run_chain(crawl, chain, on_batch=reports.append)
    assert (decision.next, decision.reason) == (None, "nothing more is due")
    assert [(report.batch.number, report.totals.pages) for report in reports] == [(1, 1), (2, 2)]
    assert run_chain(crawl, chain) == decision
    assert sorted(web.paths()) == ["/0", "/1"]


def test_a_bad_backup_folder_is_refused_before_anything_is_fetched(web, tmp_path):
    crawl = seeded(tmp_path / "crawl", *pages(web, 1))
    with pytest.raises(InputError, match="inside each other"):
        run_chain(crawl, Chain.begin(), backup=f"{crawl.location}/backup")
    assert not web.log


def test_abandon_merges_the_fetched_split_and_leaves_the_unstarted_one_due(web, tmp_path):
    crawl = seeded(tmp_path / "crawl", *pages(web, 2), settings={"plan.split_size": 1, "plan.fetch_merge": 2})
    first, _ = batch_through(plan, crawl).splits
    for step in (inject, generate, fetch):
        step(crawl, first)
    assert abandon(crawl).batch.tried == 1
    assert sorted(statuses(crawl).values()) == ["fetched", "unfetched"]
    assert len(web.paths()) == 1
    assert abandon(crawl) is None
    (split,) = plan(crawl, Chain.begin(), "the next run").splits
    assert inject(crawl, split) == 1
