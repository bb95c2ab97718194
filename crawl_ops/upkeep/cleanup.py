"""Clean-up: files that no kept version and no open batch needs go after a day."""

import time

from crawl_ops.batches.batch import open_batch, read_batch, read_staged
from crawl_ops.batches.split import Split
from crawl_ops.errors import DamageError
from crawl_ops.settings.durations import DAY
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.filesystems.protocol import FileInfo
from crawl_ops.storage.manifest import Manifest
from crawl_ops.storage.segments import SegmentFolder
from crawl_ops.storage.store import OWN_SCRATCH

GRACE_SECONDS = DAY
_SWEPT = ("segments", "changes", "plans", "leases")
_STUB_BYTES = 200


def clean_up(crawl: Crawl, grace: float = GRACE_SECONDS) -> int:
    """Delete old files and return the bytes freed. Keep the master, the versions around its last merge, and any
    that was the master within `grace`, since a reader may still be using it."""
    cutoff, master = time.time() - grace, crawl.current()
    files = list(crawl.fs.list())
    needed = {file.path for file in master.files()}
    folders = _working_folders(crawl, master, files)
    swept = {*_SWEPT, *master.tables, "crawldb", "hosts", "sites"}
    old = [
        info
        for info in files
        if info.modified < cutoff
        and (info.path.partition("/")[0] in swept or _is_leftover(info.path, master))
        and info.path not in needed
        and info.path.rpartition("/")[0] not in folders
    ]
    versions = {
        int(info.path[9:-5]): info for info in files if info.path[9:-5].isdigit() and info.path[:9] == "versions/"
    }
    # An expired manifest was written when it expired, which says nothing of its commit.
    recent = {number for number, info in versions.items() if info.modified >= cutoff and info.size > _STUB_BYTES}
    kept = {number for number in versions if number >= master.version or number + 1 in recent}
    kept |= {master.last_merge.version - 1, master.last_merge.version} & versions.keys() if master.last_merge else set()
    for number in kept if old else ():
        if version := crawl.kept_version(number):
            needed.update(file.path for file in version.files())
    if old and (staged := read_staged(crawl, master.closed_batch + 1)):
        needed.update(file.path for file in staged.files())
    for number in sorted(versions.keys() - kept):
        if versions[number].size > _STUB_BYTES and (version := crawl.kept_version(number)):
            crawl.expire(number, version.commit_id)
    gone = [info for info in old if info.path not in needed]
    for info in gone:
        crawl.fs.delete(info.path)
    return sum(info.size for info in gone)


def _working_folders(crawl: Crawl, master: Manifest, files: list[FileInfo]) -> set[str]:
    """Return the folders of splits that may still be applied, of their plans, and of the last merge, for a repair."""
    folders = {SegmentFolder(crawl, name).path for name in (master.last_merge.segments if master.last_merge else ())}
    for batch in (read_batch(crawl, master.closed_batch), open_batch(crawl, master)):
        if batch and batch.rest:
            folders.add(f"plans/{batch.rest.id}")
    applied = {*master.retired, *(segment.name for segment in master.segments)}
    for info in files:
        folder, _, name = info.path.rpartition("/")
        if name == "split.json" and folder.removeprefix("segments/") not in applied:
            try:
                split = crawl.read_record(info.path, Split)
            except DamageError:  # Its pages may still be wanted.
                folders.add(folder)
                continue
            if split and (split.batch is None or split.batch > master.closed_batch):
                folders |= {folder, split.keys.rpartition("/")[0]}
    return folders


def _is_leftover(path: str, master: Manifest) -> bool:
    if path.startswith(OWN_SCRATCH) or "/.tmp-" in f"/{path}":
        return True
    number = path.removeprefix("batches/").removesuffix("-staged.json")
    return number.isdigit() and int(number) <= master.closed_batch
