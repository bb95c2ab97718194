from crawl_ops.steps.backup_rename import backup_rename
from crawl_ops.steps.plan import plan
from crawl_ops.steps.stats import stats
from tests.support.crawls import seeded
from tests.support.steps import batch_through, pages


def test_it_reports_the_masters_totals_and_what_the_batch_changed(web, tmp_path):
    seed = web.page("a.localhost", links=[*pages(web, 1), "/dead", web.url("b.localhost")])
    crawl = seeded(tmp_path / "crawl", seed)
    report = stats(crawl, batch_through(backup_rename, crawl).number)
    assert (report.totals.urls, report.totals.pages, report.totals.statuses) == (3, 2, {"fetched": 2, "gone": 1})
    assert (report.batch.tried, report.batch.failed, report.batch.new_urls) == (3, 1, 2)
    assert sum(report.batch.refused.values()) == 1
    assert report.health == ()


def test_a_repeat_gives_the_same_report_after_the_master_has_moved(web, tmp_path):
    crawl = seeded(tmp_path / "crawl", *pages(web, 1))
    batch = batch_through(backup_rename, crawl)
    report = stats(crawl, batch.number)
    seeded(crawl.location, web.page("a.localhost", "/new"))
    assert stats(crawl, batch.number) == report
    assert (report.totals.urls, stats(crawl, None).totals.urls) == (1, 2)


def test_an_open_batch_gives_only_totals_and_is_reported_once_it_is_closed(web, tmp_path):
    crawl = seeded(tmp_path / "crawl", *pages(web, 1))
    batch = batch_through(plan, crawl)
    early = stats(crawl, batch.number)
    assert (early.batch, early.totals.statuses) == (None, {"unfetched": 1})
    batch_through(backup_rename, crawl)
    assert stats(crawl, batch.number).batch.tried == 1


def test_a_batch_in_which_every_fetch_failed_is_unhealthy_and_says_why(web, tmp_path):
    crawl = seeded(tmp_path / "crawl", web.route("a.localhost", "/", status=500))
    (reason,) = stats(crawl, batch_through(backup_rename, crawl).number).health
    assert reason.startswith("1 of 1 fetches failed")
    assert "500" in reason
