"""Stop requests. One is a file, `jobstream.stop`, in the crawl or where the chain was told to look."""

from pathlib import Path

from crawl_ops.batches.chain import Chain
from crawl_ops.errors import MissingFileError
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.schedule import horizon

STOP_FILE = "jobstream.stop"
_NOW, _AFTER_MERGE = b"now\n", b"after the merge\n"


def request_stop(crawl: Crawl, now: bool = False) -> None:
    """End the running chain after its merge; with `now`, also cut its fetch short."""
    if now or _read_request(crawl) != _NOW:
        crawl.fs.put(STOP_FILE, _NOW if now else _AFTER_MERGE)


def stop_requested(crawl: Crawl, *, now: bool = False) -> bool:
    request = _read_request(crawl)
    return request is not None and (not now or request.strip() == _NOW.strip())


def has_request(crawl: Crawl, chain: Chain) -> bool:
    return stop_requested(crawl) or bool(chain.stop_file and Path(chain.stop_file).exists())


def clear_request(crawl: Crawl, chain: Chain) -> None:
    crawl.fs.delete(STOP_FILE)
    if chain.stop_file:
        Path(chain.stop_file).unlink(missing_ok=True)


def drop_stale_request(crawl: Crawl, chain: Chain) -> None:
    """Delete a `jobstream stop` from before a chain began, as not meant for it. A file that a person made holds."""
    info = crawl.fs.stat(STOP_FILE) if not chain.batches else None
    if info and not chain.started_at <= info.modified <= horizon() and _read_request(crawl) in (_NOW, _AFTER_MERGE):
        crawl.fs.delete(STOP_FILE)


def _read_request(crawl: Crawl) -> bytes | None:
    try:
        return crawl.fs.read(STOP_FILE, 0, 100)
    except MissingFileError:
        return None
