"""What a person wants to know of a crawl beyond its totals: its sites, what holds it back, and what it has found."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime

from crawl_ops.crawldb.due import make_budgets
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.database import Database, database, downloaded_sql, in_place_sql
from crawl_ops.storage.manifest import Manifest
from crawl_ops.storage.schemas import CHUNK, HOSTS


@dataclass(frozen=True)
class BlockedHost:
    host: str
    until: datetime
    reason: str | None


@dataclass(frozen=True)
class Overview:
    titles: list[tuple[str, str]]
    """A few of the pages in the segments that were asked about, as title and URL."""
    shortened: dict[str, int]
    """Their pages that were cut short or not wholly parsed, by cause."""
    capped: list[tuple[str, int]]
    """The hosts and sites that have reached a page cap, and how many of their URLs wait behind it."""
    blocked: list[BlockedHost]


def overview(crawl: Crawl, master: Manifest, segments: Collection[str], titles: int) -> Overview:
    chunks = [chunk for segment in master.segments if segment.name in segments for chunk in segment.chunks]
    with database(crawl) as db:
        pages = in_place_sql(crawl, db, chunks, CHUNK)
        some_titles = f"SELECT title, url FROM {pages} WHERE title <> '' AND outcome = 'fetched' LIMIT {titles}"
        shortened = f"""
            SELECT CASE truncated_by WHEN 'length' THEN 'cut off at fetch.max_bytes'
                                     WHEN 'time' THEN 'cut off at fetch.timeout' ELSE note END AS cause, count(*)
            FROM {pages} WHERE cause IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1"""
        capped = "SELECT budget, waiting FROM budgets WHERE room <= 0 AND waiting > 0 ORDER BY waiting DESC, budget"
        return Overview(
            db.execute(some_titles).fetchall(),
            dict(db.execute(shortened).fetchall()),
            db.execute(capped).fetchall() if make_budgets(crawl, db, master) else [],
            blocked_hosts(crawl, db, master),
        )


def blocked_hosts(crawl: Crawl, db: Database, master: Manifest) -> list[BlockedHost]:
    """The one that is freed soonest comes first."""
    hosts = downloaded_sql(crawl, (region.file for region in master.regions("hosts")), HOSTS)
    query = f"SELECT host, seconds(blocked_until) AS until, reason FROM {hosts} WHERE until > ? ORDER BY until, host"
    rows = db.execute(query, [time.time()]).fetchall()
    return [BlockedHost(host, datetime.fromtimestamp(until, UTC), reason) for host, until, reason in rows]


def first_sites(crawl: Crawl, master: Manifest, count: int) -> list[tuple[str, str | None]]:
    """Some sites' URLs, each with its own scope mode if it has one."""
    import pyarrow.parquet as pq

    for region in master.regions("sites")[:1]:
        with pq.ParquetFile(crawl.local(region.file)) as file:
            rows = next(file.iter_batches(count, columns=["url", "mode"])).to_pylist()
            return [(row["url"], row["mode"]) for row in rows]
    return []
