import pytest

from crawl_ops.batches.chain import Chain
from crawl_ops.operations.seeding import prepare
from crawl_ops.recovery.check import check
from crawl_ops.steps.backup_rename import backup_rename
from crawl_ops.steps.fetch import fetch
from crawl_ops.steps.generate import generate
from crawl_ops.steps.inject import inject
from crawl_ops.steps.plan import plan
from crawl_ops.steps.updatedb import updatedb
from crawl_ops.upkeep.remove import remove_host
from tests.support.cli import jobstream
from tests.support.crawls import crawled, rows, run, statuses
from tests.support.damage import A, B, contents


def traces(crawl, host):
    columns = {"crawldb": "url", "pages": "url", "fetches": "url", "links": "source", "hosts": "host", "sites": "url"}
    query = " UNION ALL ".join(f"SELECT {name} AS name FROM {view}" for view, name in columns.items())
    return rows(crawl, f"FROM ({query}) WHERE contains(name, ?)", host)


@pytest.mark.parametrize("typed", ["WWW.B.localhost", "https://b.localhost:8080/"])
def test_a_removed_site_leaves_every_view(made, crawl, typed):
    assert "6 URLs, 4 pages" in jobstream("remove", typed, "-m", crawl.location).stdout
    assert traces(crawl, B) == []
    assert sorted(traces(crawl, A)) == sorted(traces(made.second, A))
    assert not check(crawl).damage


@pytest.mark.parametrize(
    ("typed", "message"),
    [("localhost", "knows nothing of"), ("a.localhost/1", "not a page"), ("", "not a host"), ("a b", "not a host")],
)
def test_anything_but_a_known_host_is_refused(crawl, typed, message):
    master = crawl.current()
    assert message in jobstream("remove", typed, "-m", crawl.location, code=2).stderr
    assert crawl.current() == master


def test_a_batch_that_was_open_does_not_bring_it_back(made, crawl):
    batch = plan(crawl, Chain.begin(adddays=100), "run")
    for step in (inject, generate, fetch, updatedb):
        step(crawl, batch.splits[0])
    remove_host(crawl, B)
    backup_rename(crawl, batch.number)
    assert traces(crawl, B) == []
    assert contents(crawl)["pages"] == [page for page in contents(made.second)["pages"] if A in page[0]]


@pytest.mark.servers
def test_only_a_seed_brings_it_back(web, tmp_path):
    www = f"www.{B}"
    page, copy = web.page(www, "/", title="Same", text="Same"), web.page(A, "/a/long/path", title="Same", text="Same")
    moved = web.route("c.localhost", "/", status=301, headers={"Location": page})
    crawl = crawled(tmp_path / "crawl", web.page(A, links=[page, copy]), moved)
    assert statuses(crawl)[page] != statuses(crawl)[copy]
    remove_host(crawl, B)
    assert statuses(crawl)[copy] == "fetched"
    web.log.clear()
    run(crawl, adddays=50)
    assert (traces(crawl, B), web.requests(www)) == ([], [])
    prepare(crawl.location, [web.route(B, "/", status=301, headers={"Location": page})])
    run(crawl)
    assert statuses(crawl)[page] in ("fetched", "duplicate")
