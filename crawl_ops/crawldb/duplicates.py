"""Of the pages with equal content one is kept. The others become `duplicate`, and return when it changes or goes."""

from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.database import Database, count_rows, temp_table
from crawl_ops.storage.feed import feed_sql
from crawl_ops.storage.manifest import Manifest
from crawl_ops.storage.regions import Edit, apply_edit, sorted_file, table_sql
from crawl_ops.storage.statuses import Status

_VERDICTS = f"""
    SELECT key, edits.duplicate_of,
           CASE WHEN edits.duplicate_of IS NOT NULL THEN '{Status.DUPLICATE}'
                WHEN old.retries > 0 AND NOT old.incomplete THEN '{Status.UNFETCHED}'
                ELSE '{Status.FETCHED}' END AS status
    FROM edits JOIN old USING (key)"""


def deduplicate(crawl: Crawl, db: Database, draft: Manifest, *, everything: bool = False) -> Manifest:
    """Settle the signatures that the draft has changed, or all. It reads one column of the crawldb."""
    changes = [each for each in draft.feed if each.version == draft.version and draft.settings.dedup.enabled]
    if not (everything or changes):
        return draft
    pages = f"(FROM {table_sql(crawl, draft)} WHERE page_segment IS NOT NULL)"
    touched = "true" if everything else f"signature IN (SELECT unnest(signatures) FROM {feed_sql(crawl, changes)})"
    query = f"""
        SELECT signature FROM {pages} WHERE signature IS NOT NULL AND {touched}
        GROUP BY signature HAVING count(*) > 1 OR bool_or(status = '{Status.DUPLICATE}')"""
    if not count_rows(db, shared := temp_table(db, "shared_signatures", query)):
        return draft
    # Nutch's order, after the page that the content itself calls canonical.
    query = f"""
        SELECT key, CASE WHEN $enabled THEN nullif(kept, url) END AS duplicate_of
        FROM (SELECT key, url, duplicate_of, first_value(url) OVER (
                  PARTITION BY signature
                  ORDER BY canonical IS DISTINCT FROM url, score DESC, next_fetch DESC, length(url), url) AS kept
              FROM {pages} SEMI JOIN {shared} USING (signature)) page
        WHERE page.duplicate_of IS DISTINCT FROM CASE WHEN $enabled THEN nullif(kept, url) END"""
    verdicts = sorted_file(crawl, db, query, {"enabled": draft.settings.dedup.enabled})
    return apply_edit(crawl, db, draft, Edit("crawldb", [verdicts], _VERDICTS))
