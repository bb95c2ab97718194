"""The records that `plan` leaves for the other steps."""

from dataclasses import dataclass

from crawl_ops.batches.chain import Chain
from crawl_ops.errors import MissingFileError
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.manifest import Manifest


@dataclass(frozen=True)
class Plan:
    """The splits that one scan cut and that no batch has taken yet."""

    id: str
    epoch: int
    made_at: float
    parallel: bool
    batches: tuple[tuple[int, ...], ...]
    urls: int = 0
    """The size of the crawldb that it saw."""
    thin: tuple[int, ...] = ()
    """The splits that are less than half full."""

    def keys_path(self, split: int) -> str:
        return f"plans/{self.id}/{split:05d}.parquet"

    def share_path(self, split: int) -> str:
        return f"plans/{self.id}/{split:05d}.json"


@dataclass(frozen=True)
class Batch:
    """The splits that are merged together. It is open until the master's `closed_batch` reaches its number."""

    number: int
    splits: tuple[str, ...]
    chain: Chain
    rest: Plan | None = None
    scanned: bool = True
    """Its splits come from a scan that was made for it."""
    adopted: bool = False
    """Its splits are loose segments, which no chain planned."""


def batch_path(number: int, part: str = "") -> str:
    return f"batches/{number:08d}{part and '-'}{part}.json"


def read_batch(crawl: Crawl, number: int) -> Batch | None:
    return crawl.read_record(batch_path(number), Batch) if number else None


def open_batch(crawl: Crawl, master: Manifest | None = None) -> Batch | None:
    return read_batch(crawl, (master or crawl.current()).closed_batch + 1)


def running_chain(crawl: Crawl, batch: Batch) -> Chain:
    """Return the chain whose limits hold for a batch: the one that planned it, or the last to take it up."""
    return crawl.read_record(batch_path(batch.number, "chain"), Chain) or batch.chain


def read_staged(crawl: Crawl, batch_number: int) -> Manifest | None:
    path = batch_path(batch_number, "staged")
    try:
        return Manifest.decode(crawl.fs.read(path), f"{crawl.location}/{path}")
    except MissingFileError:
        return None
