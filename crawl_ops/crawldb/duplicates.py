"""Of the pages with equal content one is kept. The others become `duplicate`, and return when it changes or goes."""

from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.database import Database, downloaded_sql, one
from crawl_ops.storage.manifest import Manifest
from crawl_ops.storage.regions import Edit, apply_edit, sorted_file, table_sql

_LIVE = "status IN ('fetched', 'notmodified', 'duplicate') AND page_segment IS NOT NULL"


def deduplicate(crawl: Crawl, db: Database, draft: Manifest, *, everything: bool = False) -> Manifest:
    """Settle the signatures that the draft has changed, or all. It reads one column of the crawldb."""
    changes = [each.file for each in draft.feed if each.version == draft.version]
    if not (everything or changes):
        return draft
    records = table_sql(crawl, draft)
    touched = (
        "true" if everything else f"signature IN (SELECT unnest(signatures) FROM {downloaded_sql(crawl, changes)})"
    )
    query = f"""
        CREATE OR REPLACE TEMP TABLE signatures AS
        SELECT signature FROM {records} WHERE signature IS NOT NULL AND {_LIVE} AND {touched}
        GROUP BY signature HAVING count(*) > 1 OR bool_or(status = 'duplicate')"""
    if not one(db, query)[0]:
        return draft
    equal = f"FROM {records} SEMI JOIN signatures USING (signature) WHERE {_LIVE}"
    # Nutch's order, after the page that the content itself calls canonical.
    query = f"""
        SELECT key, CASE WHEN $enabled THEN nullif(kept, url) END AS duplicate_of
        FROM (SELECT key, url, duplicate_of, first_value(url) OVER (
                  PARTITION BY signature
                  ORDER BY canonical IS DISTINCT FROM url, score DESC, next_fetch DESC, length(url), url) AS kept
              {equal}) page
        WHERE page.duplicate_of IS DISTINCT FROM CASE WHEN $enabled THEN nullif(kept, url) END"""
    verdicts = sorted_file(crawl, db, query, {"enabled": draft.settings.dedup.enabled})
    select = "SELECT *, CASE WHEN duplicate_of IS NULL THEN 'fetched' ELSE 'duplicate' END AS status FROM edits"
    return apply_edit(crawl, db, draft, Edit("crawldb", [verdicts], select))
