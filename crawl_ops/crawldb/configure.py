"""What a change of settings does to the records that a crawl already has."""

import time
from dataclasses import replace

from crawl_ops.crawldb.duplicates import deduplicate
from crawl_ops.crawldb.hosts import lift_blocks
from crawl_ops.settings.model import Settings, differences
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.database import Database
from crawl_ops.storage.manifest import Manifest
from crawl_ops.storage.regions import apply_query, table_sql
from crawl_ops.storage.statuses import Status


def configure(crawl: Crawl, db: Database, draft: Manifest, settings: Settings) -> Manifest:
    """Give a draft new settings, and bring its records and hosts into line with them."""
    changed = differences(settings, draft.settings)
    if not changed:
        return draft
    draft = replace(draft, stored_settings=settings.stored(), plan_epoch=draft.plan_epoch + 1)

    def touches(*prefixes: str) -> bool:
        return any(key.startswith(prefixes) for key in changed)

    if touches("scope.", "fetch.max_redirects", "plugins.url_rules"):
        draft = reconsider_scope(crawl, db, draft)
    if touches("recrawl.interval"):
        query = f"""
            SELECT key, $interval AS fetch_interval, to_timestamp(seconds(last_fetch) + $interval) AS next_fetch
            FROM {table_sql(crawl, draft)}
            WHERE own_interval IS NULL AND next_fetch IS NOT NULL AND last_fetch IS NOT NULL
              AND status NOT IN {Status.UNFETCHED, Status.GONE}"""
        draft = apply_query(crawl, db, draft, "crawldb", query, {"interval": settings.recrawl.interval})
    if touches("dedup."):
        draft = deduplicate(crawl, db, draft, everything=True)
    if touches("scope.allow_private", "fetch.", "hosts.", "agent."):
        draft = lift_blocks(crawl, db, draft, "true")  # New settings may fix what blocked a host.
    return draft


def reconsider_scope(crawl: Crawl, db: Database, draft: Manifest) -> Manifest:
    """Make the URLs due that were ruled out, and have the stored links read again."""
    query = f"SELECT key, to_timestamp($now) AS next_fetch FROM {table_sql(crawl, draft)} WHERE next_fetch IS NULL"
    draft = apply_query(crawl, db, draft, "crawldb", query, {"now": time.time()})
    return replace(draft, scope_widened=bool(draft.segments))
