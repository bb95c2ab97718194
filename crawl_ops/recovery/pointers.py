"""Records whose page is not where they point."""

import time

from crawl_ops.crawldb.duplicates import deduplicate
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.database import Database, downloaded_sql, one
from crawl_ops.storage.manifest import Manifest
from crawl_ops.storage.regions import Edit, apply_edit, sorted_file

# Without its validators and signature the next fetch stores a whole copy.
_LOST = """
    SELECT key, 'unfetched' AS status, 'its stored copy was lost' AS reason, 0 AS retries,
           to_timestamp($now) AS next_fetch, NULL AS page_segment, NULL AS signature, NULL AS etag,
           NULL AS last_modified, NULL AS incomplete, NULL AS duplicate_of
    FROM edits"""


def find_dangling(crawl: Crawl, db: Database, master: Manifest) -> int:
    """Fill the tables `stored_copies` and `dangling`, and count the latter."""
    db.execute("CREATE OR REPLACE TEMP TABLE stored_copies (key VARCHAR, segment VARCHAR, signature BLOB)")
    db.execute("CREATE OR REPLACE TEMP TABLE dangling (key VARCHAR, url VARCHAR, signature BLOB)")
    for segment in master.segments:
        for chunk in segment.chunks:
            query = f"""
                INSERT INTO stored_copies SELECT key, segment, signature FROM {downloaded_sql(crawl, [chunk])}
                WHERE segment = $name AND outcome IN ('fetched', 'partial')"""
            db.execute(query, {"name": segment.name})
            crawl.trim_cache()
    for region in master.regions():
        query = f"""
            INSERT INTO dangling
            SELECT key, url, signature FROM {downloaded_sql(crawl, [region.file])} record
            ANTI JOIN (FROM stored_copies WHERE key BETWEEN $first AND $last) copy
                   ON copy.key = record.key AND copy.segment = record.page_segment
            WHERE page_segment IS NOT NULL"""
        db.execute(query, {"first": region.first, "last": region.last})
        crawl.trim_cache()
    return int(one(db, "SELECT count(*) FROM dangling")[0])


def mend_pointers(crawl: Crawl, db: Database, draft: Manifest) -> tuple[Manifest, int]:
    """Point them at an equal copy, or else make them due. Also returns how many pages are lost."""
    if not find_dangling(crawl, db, draft):
        return draft, 0
    db.execute("""
        CREATE OR REPLACE TEMP TABLE found AS
        SELECT key, max(segment) AS page_segment FROM dangling JOIN stored_copies USING (key, signature)
        GROUP BY key""")
    lost = "SELECT key FROM dangling ANTI JOIN found USING (key)"
    (count,) = one(db, f"SELECT count(*) FROM ({lost})")
    draft = apply_edit(crawl, db, draft, Edit("crawldb", [sorted_file(crawl, db, "FROM found")]))
    draft = apply_edit(crawl, db, draft, Edit("crawldb", [sorted_file(crawl, db, lost)], _LOST, {"now": time.time()}))
    return deduplicate(crawl, db, draft) if draft.settings.dedup.enabled else draft, count
