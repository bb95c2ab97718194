import pytest

from crawl_ops.batches.batch import open_batch
from crawl_ops.batches.chain import Chain
from crawl_ops.operations.seeding import prepare
from crawl_ops.recovery.check import check
from crawl_ops.recovery.rollback import rollback
from crawl_ops.steps.backup_rename import backup_rename
from crawl_ops.steps.fetch import fetch
from crawl_ops.steps.plan import plan
from crawl_ops.storage.database import database
from crawl_ops.storage.feed import feed_sql
from crawl_ops.upkeep.cleanup import clean_up
from crawl_ops.upkeep.compact import compact
from crawl_ops.upkeep.remove import remove_host
from tests.support.cli import jobstream
from tests.support.crawls import record, rows, run, statuses
from tests.support.damage import A, B, contents, copied, flip, records

ATTEMPTS = "SELECT url, segment FROM fetches ORDER BY ALL"


@pytest.mark.parametrize("compacted", [False, True])
@pytest.mark.servers
def test_rollback_gives_back_the_earlier_records_and_pages(made, crawl, compacted):
    if compacted:
        compact(crawl)
        clean_up(crawl, grace=-1)
    assert "Undid the merge of batch 2" in jobstream("rollback", "-m", crawl.location).stdout
    assert records(crawl) == records(made.first)
    assert contents(crawl) == contents(made.first)
    assert rows(crawl, ATTEMPTS) == rows(made.first, ATTEMPTS)
    assert not check(crawl).damage
    master = crawl.current()
    with database(crawl) as db:
        feed = feed_sql(crawl, [entry for entry in master.feed if entry.version == master.version])
        changed = db.execute(f"SELECT url, removed FROM {feed} WHERE page_changed").fetchall()
    assert dict(changed) == {made.web.url(A, path): path == "/new" for path in ("/1", "/3", "/new")}


@pytest.mark.servers
def test_the_batch_stays_closed_and_a_new_run_fetches_again(made, crawl):
    rollback(crawl)
    assert backup_rename(crawl, 2) is None
    assert "no merge to undo" in jobstream("rollback", "-m", crawl.location, code=2).stderr
    run(crawl, adddays=50)
    assert contents(crawl) == contents(made.second)


def test_the_first_merge_leaves_its_seeds(made, tmp_path):
    crawl = copied(made.first, tmp_path)
    rollback(crawl)
    assert statuses(crawl) == {made.web.url(A): "unfetched", made.web.url(B): "unfetched"}
    assert contents(crawl)["pages"] == []


def test_later_seeds_settings_and_removals_are_kept(made, crawl):
    fresh, found = made.web.url(A, "/fresh"), made.web.url(A, "/new")
    prepare(crawl.location, [fresh, found], overrides={"recrawl.interval": "1d"})
    remove_host(crawl, B)
    rollback(crawl)
    earlier = {url: status for url, status in statuses(made.first).items() if A in url}
    assert statuses(crawl) == {**earlier, fresh: "unfetched", found: "unfetched"}
    assert (record(crawl, found)["depth"], record(crawl, found)["page_segment"]) == (0, None)
    assert record(crawl, made.web.url(A))["fetch_interval"] == 86400
    assert contents(crawl)["pages"] == [page for page in contents(made.first)["pages"] if A in page[0]]
    assert not check(crawl).damage


def test_an_open_batch_is_closed_unmerged(made, crawl):
    batch, epoch = plan(crawl, Chain.begin(adddays=100), "run"), crawl.current().plan_epoch
    assert rollback(crawl).discarded == batch
    assert open_batch(crawl) is None
    assert crawl.current().plan_epoch > epoch
    assert (fetch(crawl, batch.splits[0]), backup_rename(crawl, batch.number)) == (0, None)
    assert contents(crawl) == contents(made.first)


def test_a_merge_whose_region_is_damaged_can_be_undone(made, crawl):
    flip(crawl, crawl.current().regions()[0].file.path)
    rollback(crawl)
    assert records(crawl) == records(made.first)
    assert not check(crawl).damage
