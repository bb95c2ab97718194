import pytest

from crawl_ops.errors import InputError
from crawl_ops.steps.inject import inject
from crawl_ops.steps.plan import plan
from crawl_ops.upkeep.remove import remove_host
from tests.support.crawls import seeded
from tests.support.steps import closed_batch, pages, split_through, written


def test_it_loads_the_planned_urls_that_the_master_still_has(web, tmp_path):
    crawl = seeded(tmp_path / "crawl", *pages(web, 2), web.page("b.localhost"))
    split = split_through(plan, crawl)
    seeded(crawl.location, *pages(web, 5))
    remove_host(crawl, "b.localhost")
    assert inject(crawl, split) == 2


def test_a_repeat_gives_the_same_count_and_writes_nothing(web, tmp_path):
    crawl = seeded(tmp_path / "crawl", *pages(web, 2))
    split = split_through(inject, crawl)
    before = written(crawl)
    assert inject(crawl, split) == 2
    assert written(crawl) == before


def test_it_does_nothing_once_the_batch_is_closed(crawl):
    (split,) = closed_batch(crawl).splits
    before = written(crawl)
    assert inject(crawl, split) == 0
    assert written(crawl) == before


def test_a_split_that_was_never_planned_is_refused(web, tmp_path):
    crawl = seeded(tmp_path / "crawl", *pages(web, 1))
    with pytest.raises(InputError, match=r"has no split 20240101000000-000\. Trigger a new run"):
        inject(crawl, "20240101000000-000")
