import os

from crawl_ops.batches.batch import batch_path
from crawl_ops.batches.chain import Chain
from crawl_ops.recovery.check import check
from crawl_ops.steps.inject import inject
from crawl_ops.steps.plan import plan
from crawl_ops.upkeep.cleanup import GRACE_SECONDS, clean_up
from crawl_ops.upkeep.remove import remove_host
from tests.support.damage import B, flip


def paths(crawl):
    return {info.path for info in crawl.fs.list()}


def age(crawl):
    for info in crawl.fs.list():
        os.utime(crawl.fs.local_path(info.path), (info.modified - 2 * GRACE_SECONDS,) * 2)


def test_unused_files_go_after_a_day_and_a_users_own_never(crawl):
    unused = {"crawldb/orphan.parquet", "versions/.tmp-1", "tmp/jobstream-elsewhere-1/a.parquet"}
    for path in {*unused, "notes.txt", "tmp/notes.txt"}:
        crawl.fs.put(path, b"x")
    assert clean_up(crawl) == 0
    age(crawl)
    assert clean_up(crawl) > 0
    assert not unused & paths(crawl)
    assert {"notes.txt", "tmp/notes.txt"} <= paths(crawl)
    assert not check(crawl).damage


def test_an_old_manifest_shrinks_and_its_name_stays_taken(crawl):
    paused = crawl.version(1).draft("inject")
    age(crawl)
    clean_up(crawl)
    assert [bool(crawl.kept_version(number)) for number in range(1, 5)] == [False, False, True, True]
    assert not crawl.commit(paused)


def test_old_files_stay_for_a_reader_of_a_version_that_was_just_replaced(crawl):
    remove_host(crawl, B)
    read = crawl.current()
    age(crawl)
    remove_host(crawl, "a.localhost")
    clean_up(crawl)
    assert {file.path for file in read.files()} <= paths(crawl)
    age(crawl)
    clean_up(crawl)
    assert read.regions()[0].file.path not in paths(crawl)


def test_an_open_batch_is_kept_whatever_its_age_and_damage_elsewhere(crawl):
    before = paths(crawl)
    inject(crawl, plan(crawl, Chain.begin(adddays=100), "run").splits[0])
    crawl.close()
    working = paths(crawl) - before
    flip(crawl, "versions/00000003.json")
    age(crawl)
    clean_up(crawl)
    assert working <= paths(crawl)


def test_the_records_of_old_runs_and_batches_go(crawl, monkeypatch):
    monkeypatch.setattr("crawl_ops.upkeep.cleanup.KEPT_BATCHES", 1)
    records = {path for path in paths(crawl) if path.startswith(("runs/", "batches/")) and "staged" not in path}
    age(crawl)
    clean_up(crawl)
    assert records <= paths(crawl)
    for _ in range(15):
        age(crawl)
    clean_up(crawl)
    last = crawl.current().closed_batch
    assert last > 1 and records & paths(crawl) == {batch_path(last), batch_path(last, "report")}
    assert not check(crawl).damage
    assert plan(crawl, Chain.begin(adddays=400), "a new run").number == last + 1
