"""Where a fetch begins: its list less what its chunks hold, and the host state that earlier fetches left."""

from collections.abc import Iterator, Sequence

from crawl_ops.batches.batch import Batch
from crawl_ops.batches.chain import Chain
from crawl_ops.crawldb.discovery import edges_sql
from crawl_ops.fetching.frontier import Frontier
from crawl_ops.fetching.jobs import Found, Job
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.database import Database, downloaded_sql, one
from crawl_ops.storage.manifest import File
from crawl_ops.storage.schemas import CHUNK, FETCHES
from crawl_ops.storage.segments import SegmentFolder
from crawl_ops.storage.statuses import UNTRIED, Outcome
from crawl_ops.urls.key import host_of

_BATCH_ROWS = 50_000


class SavedWork:
    """Reads the view `fetch_list`, and counts the URLs that were followed so far toward the frontier's limits."""

    def __init__(
        self, crawl: Crawl, db: Database, chunks: Sequence[File], frontier: Frontier, obey_nofollow: bool
    ) -> None:
        self._db, self._frontier = db, frontier
        self._rows = downloaded_sql(crawl, chunks, CHUNK)
        self._has_links = bool(chunks and frontier.hosts)
        self._obey_nofollow = obey_nofollow
        db.execute(f"""
            CREATE TEMP TABLE done AS
            SELECT url, any_value(site) AS site, arg_max(outcome, fetched_at) AS outcome
            FROM {self._rows} WHERE outcome <> '{Outcome.INTERIM}' GROUP BY url""")
        self.outcomes: dict[str, int] = dict(db.execute("SELECT outcome, count(*) FROM done GROUP BY ALL").fetchall())
        for url, site in db.execute("SELECT url, site FROM done ANTI JOIN fetch_list USING (url)").fetchall():
            frontier.spend(url, site)
            frontier.known.add(url)

    def remaining_jobs(self, most: int | None = None) -> Iterator[Job]:
        """`most` bounds them and the links that are followed together."""
        query = """
            SELECT url, site, depth, hops, score, kind, signature, etag, last_modified, has_copy
            FROM (SELECT *, row_number() OVER () AS place FROM fetch_list) ANTI JOIN done USING (url)
            ORDER BY place"""
        remaining = self._db.sql(query).to_arrow_table(_BATCH_ROWS)[:most]
        if most is not None:
            self._frontier.room = min(self._frontier.room, most - len(remaining))
        batches = remaining.to_batches()[::-1]

        def jobs() -> Iterator[Job]:
            shared: dict[str | None, str | None] = {}
            while batches:
                url, site, *rest = (column.to_pylist() for column in batches.pop().columns)
                yield from map(Job, url, map(shared.setdefault, site, site), *rest)

        return jobs()

    def followed_links(self) -> list[Found]:
        """The links of the saved pages that the fetch would have queued."""
        frontier = self._frontier
        found: list[Found] = []
        query = f"""
            SELECT target, min(depth) AS depth, min(hops), arg_min(site, depth), bool_or(sitemap), max(score / fan_out)
            FROM ({edges_sql(self._rows, obey_nofollow=self._obey_nofollow)})
            GROUP BY target ORDER BY depth, min(fetched_at), target"""
        result = self._db.execute(query) if self._has_links else None
        while result and len(found) < frontier.room and (rows := result.fetchmany(_BATCH_ROWS)):
            for url, depth, hops, source, sitemap, score in rows:
                if url not in frontier.known and host_of(url) in frontier.hosts:
                    site = frontier.scope.admit(url, depth, source, hops=hops, sitemap=sitemap)
                    if not isinstance(site, str):
                        found.append(Found(url, site.url, depth, hops, score, "sitemap" if sitemap else "page"))
        return found


def pages_left(crawl: Crawl, db: Database, batch: Batch, chain: Chain, own_chunks: Sequence[File]) -> int | None:
    """What a chain's page limit still allows, after what it has fetched of this batch."""
    if chain.pages_left is None:
        return None
    sealed = (SegmentFolder(crawl, name).sealed() for name in batch.splits)
    files = [*own_chunks, *(segment.fetches for segment in sealed if segment and segment.fetches)]
    query = f"""
        SELECT count(*) FROM {downloaded_sql(crawl, files, FETCHES)}
        WHERE seconds(fetched_at) >= $since AND outcome NOT IN $untried"""
    (fetched,) = one(db, query, {"since": chain.started_at, "untried": [each.value for each in UNTRIED]})
    return max(0, chain.pages_left - int(fetched))
