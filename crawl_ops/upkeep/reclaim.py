"""`compact --now`: free space at once, in steps that a nearly full disk has room for."""

import shutil

from crawl_ops.storage.backup import back_up, open_backup
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.database import database
from crawl_ops.upkeep.cleanup import clean_up
from crawl_ops.upkeep.compact import compact, live_pages

_REMOTE_STEP_BYTES = 2**30


def reclaim(crawl: Crawl) -> tuple[int, int]:
    """Drop every superseded copy and every earlier version. Return the copies dropped and the bytes deleted."""
    freed, dropped = _drop_earlier_versions(crawl), 0
    while (names := _next_step(crawl)) and (done := compact(crawl, names)):
        dropped += done.dropped
        freed += _drop_earlier_versions(crawl)
    return dropped, freed


def _drop_earlier_versions(crawl: Crawl) -> int:
    """The backup is brought up to the master, since its hard links would keep the space."""
    freed = clean_up(crawl, master_only=True)
    with open_backup(crawl, None) as backup:
        if backup.exists():
            back_up(crawl, crawl.current(), None)
    return freed


def _next_step(crawl: Crawl) -> list[str]:
    """Choose the segments with superseded copies that have least to be copied, up to half of the free space."""
    master, root = crawl.current(), crawl.fs.local_path("")
    with database(crawl) as db:
        live = live_pages(crawl, db, master)
    room, names = shutil.disk_usage(root).free / 2 if root else _REMOTE_STEP_BYTES, list[str]()
    stale = (segment for segment in master.segments if segment.pages > live.get(segment.name, 0))
    costs = (
        (sum(file.size for file in each.chunks) * live.get(each.name, 0) / each.pages, each.name) for each in stale
    )
    for cost, name in sorted(costs):
        if names and cost > room:
            break
        names.append(name)
        room -= cost
    return names
