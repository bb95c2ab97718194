"""From the links of fetched pages to the URLs that join the crawl."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from crawl_ops.crawldb.sites import limits_of, load_sites
from crawl_ops.crawldb.transitions import PARENT
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.database import Database
from crawl_ops.storage.manifest import Manifest
from crawl_ops.storage.statuses import REDIRECTS, Reason
from crawl_ops.urls.key import host_of, key_of
from crawl_ops.urls.refusal import Refusal
from crawl_ops.urls.scope import Scope, Site

NO_PARENT = "NULL::BIGINT AS parent_text, NULL::INT AS repeats"
_BATCH_ROWS = 200_000
_VERDICTS = pa.schema({"url": pa.string(), "key": pa.string(), "host": pa.string(), "site": pa.string()})


def edges_sql(chunk_rows: str, *, obey_nofollow: bool, redirects: bool = True) -> str:
    """Return SQL for the links and redirects in some chunks. `depth` and `hops` are the target's.

    A redirect's target keeps the depth. It starts with no score, unless it takes the place of a seed.
    """
    # A date in the future is a server's error. A bare date begins up to 14 hours before it does in UTC.
    links = f"""
        SELECT source, link.target, depth + 1 AS depth, 0 AS hops, site, score, fetched_at, link.sitemap,
               kind = 'sitemap' AS vouched,
               CASE WHEN link.modified <= seconds(fetched_at) + if(link.modified % 86400 = 0, 14 * 3600, 0)
                    THEN link.modified END AS modified,
               text_signature AS parent_text, repeats
        FROM (SELECT key AS source, kind, depth, site, score, fetched_at, text_signature, repeats,
                     unnest(links) AS link
              FROM {chunk_rows} WHERE reason_code IS DISTINCT FROM '{Reason.TRAP}')
        WHERE {"NOT link.nofollow" if obey_nofollow else "true"}"""
    return f"{links} UNION ALL {redirect_edges_sql(chunk_rows, 'outcome', 'fetched_at')}" if redirects else links


def redirect_edges_sql(rows: str, status: str, time: str) -> str:
    return f"""
        SELECT key AS source, redirect AS target, depth, hops + 1 AS hops, site,
               CASE WHEN depth = 0 THEN score ELSE 0 END AS score, {time} AS fetched_at,
               kind <> 'page' AS sitemap, kind = 'sitemap' AS vouched, NULL::DOUBLE AS modified, {NO_PARENT}
        FROM {rows} WHERE {status} IN {REDIRECTS} AND redirect <> url"""


def trapped_sql(chunk_rows: str) -> str:
    """Return SQL for the `url` of each link that a trap has, which `edges_sql` leaves out."""
    return f"""(
        SELECT DISTINCT link.target AS url
        FROM (SELECT unnest(links) AS link FROM {chunk_rows} WHERE reason_code = '{Reason.TRAP}'))"""


def admit_targets(
    crawl: Crawl, db: Database, master: Manifest, edges: str, new_sites: Sequence[Site] = ()
) -> tuple[str, Counter[Refusal]]:
    """Return a table of the distinct targets of some edges that join the crawl, and a count of the rest by reason."""
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE targets AS
        SELECT target AS url, site AS source_site, min(depth) AS depth, min(hops) AS hops,
               bool_or(sitemap) AS sitemap, bool_or(vouched) AS vouched, max(modified) AS modified, {PARENT}
        FROM ({edges}) GROUP BY target, site""")
    db.execute("CREATE OR REPLACE TEMP TABLE verdicts (url VARCHAR, key VARCHAR, host VARCHAR, site VARCHAR)")
    refused: Counter[Refusal] = Counter()
    query = """
        SELECT url, source_site, depth, hops, sitemap, vouched FROM targets WHERE rowid >= $start AND rowid < $end"""
    start, limits = 0, limits_of(master.settings)
    while rows := db.execute(query, {"start": start, "end": start + _BATCH_ROWS}).fetchall():
        start += _BATCH_ROWS
        sites = load_sites(crawl, db, master, (host_of(row[0]) for row in rows), (row[1] for row in rows))
        admit = Scope(limits, [*sites, *new_sites]).admit
        verdicts = [
            (url, admit(url, depth, site, hops=hops, sitemap=sitemap, vouched=vouched))
            for url, site, depth, hops, sitemap, vouched in rows
        ]
        joining = [(url, site.url) for url, site in verdicts if not isinstance(site, str)]
        refused.update(reason for _, reason in {(url, why) for url, why in verdicts if isinstance(why, Refusal)})
        urls = [url for url, _ in joining]
        columns = [urls, list(map(key_of, urls)), list(map(host_of, urls)), [site for _, site in joining]]
        db.register("batch", pa.table(columns, _VERDICTS))
        db.execute("INSERT INTO verdicts FROM batch")
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE admitted AS
        SELECT url, key, host, site, depth, hops, sitemap, modified, parent_text, repeats
        FROM (SELECT url, key, host, min(site) AS site FROM verdicts GROUP BY ALL)
        JOIN (SELECT url, min(depth) AS depth, min(hops) AS hops, bool_or(sitemap) AS sitemap,
                     max(modified) AS modified, {PARENT}
              FROM targets GROUP BY url) USING (url);
        DROP TABLE targets; DROP TABLE verdicts""")
    return "admitted", refused
