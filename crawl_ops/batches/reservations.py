"""Loose segments belong to no batch. Each has a reservation, which keeps its URLs from being handed out again."""

import time
from dataclasses import dataclass

from crawl_ops.batches.chain import Chain
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.manifest import Manifest
from crawl_ops.storage.schedule import horizon
from crawl_ops.storage.segments import SegmentFolder

_FOLDER = "marks"


@dataclass(frozen=True)
class Reservation:
    """A segment's claim on its URLs. It lies outside the folder, so it holds until it expires even if that goes."""

    id: str
    segment: str
    expires: float
    parallel: bool = False
    """The segment may be fetched at the same time as others."""
    made_at: float = 0.0

    @property
    def path(self) -> str:
        return f"{_FOLDER}/{self.id}.json"

    @property
    def keys(self) -> str:
        return f"{_FOLDER}/{self.id}.parquet"

    @property
    def holds(self) -> bool:
        return time.time() < self.expires and self.made_at <= horizon()


def open_reservations(crawl: Crawl, master: Manifest) -> list[Reservation]:
    """Return the reservations of segments that are not applied, oldest first, expired ones too."""
    return [reservation for reservation in _reservations(crawl) if not master.has_applied(reservation.segment)]


def segments_to_adopt(crawl: Crawl, master: Manifest, chain: Chain) -> list[str]:
    """Return the loose segments that a chain finishes before it plans, so that it fetches nothing twice.

    One that has not begun is passed over if its reservation has expired, or if the chain has a page limit.
    """
    adopted = []
    for reservation in open_reservations(crawl, master):
        folder = SegmentFolder(crawl, reservation.segment)
        may_begin = reservation.holds and chain.max_pages is None
        if crawl.fs.stat(folder.split) and (may_begin or crawl.fs.stat(folder.injected)):
            adopted.append(reservation.segment)
    return list(dict.fromkeys(adopted))


def drop_spent_reservations(crawl: Crawl) -> None:
    master = crawl.current()
    for reservation in _reservations(crawl):
        if master.has_applied(reservation.segment) or not (
            reservation.holds or crawl.fs.stat(SegmentFolder(crawl, reservation.segment).split)
        ):
            crawl.fs.delete(reservation.keys)
            crawl.fs.delete(reservation.path)


def _reservations(crawl: Crawl) -> list[Reservation]:
    paths = [info.path for info in crawl.fs.list(_FOLDER) if info.path.endswith(".json") and "/.tmp-" not in info.path]
    found = (crawl.read_record(path, Reservation) for path in paths)
    return sorted(filter(None, found), key=lambda reservation: reservation.segment)
