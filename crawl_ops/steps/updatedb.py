"""updatedb: reduce a sealed segment to sorted updates: outcomes, new URLs, score shares, host state."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa

from crawl_ops.batches.split import unfinished_split
from crawl_ops.crawldb.discovery import admit_targets, edges_sql
from crawl_ops.crawldb.hosts import latest_hosts
from crawl_ops.crawldb.sites import limits_of, load_scope, sites_table
from crawl_ops.crawldb.transitions import FETCH_STRUCT, updates_sql
from crawl_ops.errors import JobStreamError
from crawl_ops.fetching.frontier import named_sitemaps
from crawl_ops.fetching.robots import Rules
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.database import Database, copy_to, database, downloaded_sql
from crawl_ops.storage.manifest import File, Manifest, Segment
from crawl_ops.storage.schemas import CHUNK, FETCHES
from crawl_ops.storage.segments import SegmentFolder
from crawl_ops.storage.statuses import Outcome
from crawl_ops.urls.key import host_of
from crawl_ops.urls.scope import Scope, Site

_REASONS_KEPT = 50


@dataclass(frozen=True)
class Updates:
    segment: Segment
    crawldb: File | None = None
    hosts: File | None = None
    sites: File | None = None
    outcomes: dict[str, int] = field(default_factory=dict)
    errors: dict[str, int] = field(default_factory=dict)
    refused: dict[str, int] = field(default_factory=dict)
    """Link targets that stay out of the crawl, by reason."""
    plugin_failures: dict[str, int] = field(default_factory=dict)

    def files(self) -> list[File]:
        return [file for file in (self.crawldb, self.hosts, self.sites) if file]


def updatedb(crawl: Crawl, split: str) -> int:
    """Returns the number of URLs that the segment has something to say of."""
    if unfinished_split(crawl, split) is None:
        return 0
    folder = SegmentFolder(crawl, split)
    if (updates := crawl.read_record(folder.updated, Updates)) is None:
        if (segment := folder.sealed()) is None:
            raise JobStreamError(f"Split {split} is not fetched yet. Run, or clear, its fetch task first.")
        updates = crawl.write_once(folder.updated, reduce_segment(crawl, crawl.current(), segment))
    return updates.crawldb.rows if updates.crawldb else 0


def reduce_segment(crawl: Crawl, master: Manifest, segment: Segment) -> Updates:
    folder = SegmentFolder(crawl, segment.name)

    def save(query: str, prefix: str) -> File | None:
        target = crawl.scratch()
        rows = copy_to(db, target, f"FROM ({query}) ORDER BY key")
        return crawl.add(target, folder.path, rows, prefix) if rows else None

    with database(crawl) as db:
        db.execute(f"CREATE TEMP TABLE host_states AS {latest_hosts(crawl, [segment.name])}")
        db.execute(f"""
            CREATE TEMP TABLE outcomes AS
            FROM {downloaded_sql(crawl, filter(None, [segment.fetches]), FETCHES)} WHERE outcome <> '{Outcome.INTERIM}'
            QUALIFY row_number() OVER (PARTITION BY key ORDER BY signature IS NULL, fetched_at DESC) = 1""")
        new_sites = _redirected_seeds(crawl, db, master)
        db.register("new_sites", sites_table(new_sites))
        chunks = downloaded_sql(crawl, segment.chunks, CHUNK)
        edges = edges_sql(chunks, obey_nofollow=master.settings.scope.obey_nofollow)
        refused = admit_targets(crawl, db, master, f"{edges} UNION ALL BY NAME {_sitemap_edges(db, master)}", new_sites)
        _share_scores(db, edges)
        updates = Updates(
            segment,
            crawldb=save(
                updates_sql(f"SELECT url, key, site, depth, hops, {FETCH_STRUCT} AS fetched FROM outcomes"), "updates-"
            ),
            hosts=save("FROM host_states", "updates-hosts-"),
            sites=save("FROM new_sites", "updates-sites-"),
            refused=dict(refused),
            plugin_failures=plugin_failures(db, chunks, refused) if master.settings.plugins.in_crawl else {},
        )
        return replace(updates, outcomes=_counts(db, "outcome"), errors=_counts(db, "error"))


def _share_scores(db: Database, edges: str) -> None:
    """OPIC: a page gives each link that is kept an equal share of its score. Fills the table `shares`."""
    db.execute(f"""
        CREATE TEMP TABLE shares AS
        WITH kept AS (SELECT hash(source) AS source, hash(target) AS target, score FROM ({edges})
                      WHERE score <> 0 AND hash(target) IN (SELECT hash(url) FROM admitted))
        SELECT target AS url_hash, sum(score / links) AS share
        FROM kept JOIN (SELECT source, count(*) AS links FROM kept GROUP BY source) USING (source)
        GROUP BY target""")


def _redirected_seeds(crawl: Crawl, db: Database, master: Manifest) -> list[Site]:
    """The scope is measured from the seeds and from where they redirect."""
    query = "SELECT redirect, site, hops FROM outcomes WHERE depth = 0 AND redirect IS NOT NULL ORDER BY key"
    redirects = db.execute(query).fetchall()
    if not redirects:
        return []
    scope = load_scope(crawl, db, master, (host_of(row[0]) for row in redirects), (row[1] for row in redirects))
    added = []
    for target, name, hops in redirects:
        if (site := scope.named(name)) and not scope.site_for(target) and hops < scope.limits.max_redirects:
            added.append(site.redirected(target))
            scope.add(added[-1])
    return added


def _sitemap_edges(db: Database, master: Manifest) -> str:
    settings, urls = master.settings, []
    scope = Scope(limits_of(settings), ())
    query = (
        "SELECT r.origin, r.rules FROM (SELECT unnest(robots) AS r FROM host_states) WHERE r.rules ILIKE '%sitemap%'"
    )
    for origin, text in db.execute(query).fetchall() if settings.sitemaps.from_robots else ():
        urls += named_sitemaps(Rules(text, settings.agent.name), origin, scope)
    db.register("named_sitemaps", pa.table({"target": pa.array(urls, pa.string())}))
    return "SELECT target, 1 AS depth, 0 AS hops, true AS sitemap FROM named_sitemaps"


def _counts(db: Database, column: str) -> dict[str, int]:
    query = f"SELECT {column}, count(*) FROM outcomes WHERE {column} IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1"
    return dict(db.execute(query).fetchall()[:_REASONS_KEPT])


def plugin_failures(db: Database, chunks: str, refused: Mapping[str, int]) -> dict[str, int]:
    """By plugin: the pages whose note, and the links whose refusal, names it."""
    from crawl_ops.plugins.loading import FAILED

    query = f"""
        SELECT name, count(*) FROM (SELECT unnest(regexp_extract_all(note, $failed, 1)) AS name FROM {chunks})
        GROUP BY name"""
    counts = Counter[str](dict(db.execute(query, {"failed": FAILED}).fetchall()))
    for reason, count in refused.items():
        if named := re.match(FAILED, reason):
            counts[named[1]] += count
    return dict(counts)
