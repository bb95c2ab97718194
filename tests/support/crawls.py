"""Crawling the test web through the real steps, without Airflow."""

from crawl_ops.batches.chain import Chain
from crawl_ops.operations.seeding import prepare
from crawl_ops.steps.runner import run_chain
from crawl_ops.storage.queries import query

QUICK = {"fetch.delay": 0, "parse.processes": 1}


def seeded(folder, *seeds, settings=None):
    """A crawl with these seeds and dotted settings, and no delay unless they set one."""
    return prepare(str(folder), [str(seed) for seed in seeds], overrides={**QUICK, **(settings or {})}).crawl


def run(crawl, **chain):
    """Crawl until nothing is due. Keywords are those of Chain.begin, such as adddays. Returns the batches' reports."""
    reports = []
    run_chain(crawl, Chain.begin(**chain), on_batch=reports.append)
    return reports


def crawled(folder, *seeds, settings=None, **chain):
    crawl = seeded(folder, *seeds, settings=settings)
    run(crawl, **chain)
    return crawl


def rows(crawl, sql, *params):
    """A query's rows as tuples."""
    table = query(crawl, sql, list(params)).read_all()
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def statuses(crawl):
    return dict(rows(crawl, "SELECT url, status FROM crawldb"))


def record(crawl, url, view="crawldb"):
    """The one row of a view that has this URL, as a dict."""
    (row,) = query(crawl, f"FROM {view} WHERE url = ?", [url]).read_all().to_pylist()
    return row
