"""Bringing a table up to the master, by way of the change feed."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import closing
from functools import partial

import pyarrow as pa

from crawl_ops.crawldb.linkdb import update_linkdb
from crawl_ops.errors import InputError
from crawl_ops.sinks.sink import Delivery, feed_sink
from crawl_ops.sinks.webtable.layout import COLUMNS, Row, schema_of
from crawl_ops.sinks.webtable.reading import RowReader, indexed_sql
from crawl_ops.sinks.webtable.table import open_table
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.database import Database, copy_to, database, parquet, temp_table
from crawl_ops.storage.feed import Cursor, changes_sql
from crawl_ops.storage.manifest import Manifest
from crawl_ops.storage.regions import table_sql

_SCHEMA = pa.schema([*schema_of(COLUMNS), ("url", pa.string()), ("removed", pa.bool_())])
_REMOVALS_AT_ONCE = 1000


def sync_table(crawl: Crawl, address: str, *, content: bool = True, replace: bool = False) -> Delivery:
    """Send a table what has changed. With `replace`, send every row, and delete those that are not this crawl's."""
    with closing(open_table(address)) as table:
        first = table.first_row()
        if first and not replace and _crawl_of(first) != crawl.current().crawl_id:
            raise InputError(
                f"{table.target} holds rows that this crawl did not write. Name another table, or delete them with "
                "`jobstream webtable sync --replace`; `jobstream import` takes them in first."
            )
        table.create()
        update_linkdb(crawl)
        name = hashlib.sha256(table.target.encode()).hexdigest()[:16]
        source = partial(_changed_rows, digests_path=f"sinks/{name}-digests.parquet", content=content)
        # An empty table may have been dropped since the last sync.
        return feed_sink(crawl, table, source, rebuild=replace or first is None)


def _crawl_of(row: Row) -> str | None:
    try:
        return str(json.loads(row["jobstreamRecord"])["crawl"])
    except (ValueError, TypeError, KeyError):
        return None


def _changed_rows(
    crawl: Crawl, master: Manifest, cursor: Cursor | None, *, digests_path: str, content: bool
) -> Iterator[pa.Table]:
    """Yield the rows to remove and to write.

    The feed does not tell of a row's inlinks, index mark or whether content is wanted, so each row sent has a digest.
    """
    with database(crawl) as db:
        digests, due = _digest_rows(crawl, db, master, content), None
        if changed := changes_sql(crawl, master, cursor, pages_only=False):
            due = _keys_to_send(crawl, db, master, changed, digests, digests_path)
            query = f"SELECT key, url, true AS removed FROM {changed} ANTI JOIN {table_sql(crawl, master)} USING (key)"
            for batch in db.sql(query).to_arrow_reader(_REMOVALS_AT_ONCE):
                yield pa.Table.from_batches([batch])
        columns = [column for column in COLUMNS if content or column.name != "content"]
        for rows in RowReader(crawl, db, master, columns, due).everything():
            yield pa.Table.from_pylist([{**row, "url": row["baseUrl"], "removed": False} for row in rows], _SCHEMA)
        _save(crawl, db, digests_path, f"FROM {digests}")


def _digest_rows(crawl: Crawl, db: Database, master: Manifest, content: bool) -> str:
    links = table_sql(crawl, master, "linkdb")
    query = f"""
        SELECT key, bit_xor(part) AS digest FROM (
            SELECT split_part(key, ' ', 1) AS key, hash(source || ' ' || anchor) AS part FROM {links}
            UNION ALL
            SELECT key, hash({content}::TEXT || ({indexed_sql(crawl, master)})::TEXT)
            FROM {table_sql(crawl, master)} WHERE page_segment IS NOT NULL)
        GROUP BY key"""
    return temp_table(db, "digests", query)


def _keys_to_send(crawl: Crawl, db: Database, master: Manifest, changed: str, digests: str, path: str) -> str:
    """Return a table of the `changed` keys, and of those whose digest differs from the one saved at `path`."""
    if crawl.fs.stat(path) is None:
        return temp_table(db, "due", f"SELECT key FROM {table_sql(crawl, master)}")
    crawl.fs.download(path, sent := crawl.scratch())
    query = f"""
        SELECT key FROM {digests} FULL JOIN {parquet([sent])} sent USING (key)
        WHERE coalesce({digests}.digest <> sent.digest, true)
        UNION SELECT key FROM {changed}"""
    due = temp_table(db, "due", query)
    # If this run dies, nobody knows which state of these rows the table has.
    _save(crawl, db, path, f"FROM {digests} ANTI JOIN {due} USING (key) UNION ALL SELECT key, NULL FROM {due}")
    return due


def _save(crawl: Crawl, db: Database, path: str, query: str) -> None:
    copy_to(db, local := crawl.scratch(), query)
    crawl.fs.put(path, local)
