import random
import shutil
from types import SimpleNamespace

import pytest

from crawl_ops.recovery.check import check
from crawl_ops.storage.crawl import Crawl
from crawl_ops.upkeep import reclaim
from tests.support.cli import jobstream
from tests.support.crawls import run, seeded
from tests.support.damage import contents


def used(folder):
    """The bytes in a folder, with hard links counted once."""
    return sum({path.stat().st_ino: path.stat().st_size for path in folder.rglob("*") if path.is_file()}.values())


@pytest.mark.servers
def test_space_is_freed_at_once_and_in_steps_that_need_little(web, tmp_path, monkeypatch):
    def publish(numbers):
        return [web.route("a.localhost", f"/{n}", body=random.randbytes(200_000)) for n in numbers]

    crawl = seeded(tmp_path / "c", *publish(range(12)), settings={"plan.split_size": 3, "recrawl.hold": 0})
    run(crawl)
    publish(n for n in range(12) if n % 4)
    run(crawl, adddays=31)
    before, pages, peaks, rewrite = used(tmp_path), contents(crawl), [], reclaim._rewrite
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
    monkeypatch.setattr(reclaim, "_rewrite", lambda *given: (rewrite(*given), peaks.append(used(tmp_path)))[0])
    assert "Dropped 9 superseded copies" in jobstream("compact", "--now", "-m", crawl.location).stdout
    assert len(peaks) > 1 and max(peaks) < before + 500_000
    assert used(tmp_path) < before - 9 * 200_000
    for whole in (crawl, Crawl.open(tmp_path / "c-backup")):
        assert contents(whole) == pages and not check(whole).damage
    assert "compact" in jobstream("rollback", "-m", crawl.location, code=2).stderr
