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
from crawl_ops.sinks.webtable.indexed import indexed_sql
from crawl_ops.sinks.webtable.layout import COLUMNS, Row, schema_of
from crawl_ops.sinks.webtable.reading import RowReader
from crawl_ops.sinks.webtable.table import open_table
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.database import Database, copy_to, database, parquet
from crawl_ops.storage.feed import Cursor, changed_keys_sql
from crawl_ops.storage.manifest import Manifest
from crawl_ops.storage.regions import table_sql

_SCHEMA = pa.schema([*schema_of(COLUMNS), ("url", pa.string()), ("removed", pa.bool_())])
_REMOVALS_AT_ONCE = 1000


def sync_table(crawl: Crawl, address: str, *, content: bool = True, replace: bool = False) -> Delivery:
    """With `replace` every row is sent, and rows that are not this crawl's are deleted."""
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
        source = partial(_changed_rows, digests=f"sinks/{name}-digests.parquet", content=content)
        # An empty table may have been dropped since the last sync.
        return feed_sink(crawl, table, source, rebuild=replace or first is None)


def _crawl_of(row: Row) -> str | None:
    try:
        return str(json.loads(row["jobstreamRecord"])["crawl"])
    except (ValueError, TypeError, KeyError):
        return None


def _changed_rows(
    crawl: Crawl, master: Manifest, cursor: Cursor | None, *, digests: str, content: bool
) -> Iterator[pa.Table]:
    """A row also changes with what the feed does not tell: its inlinks, its index mark, whether content is wanted.

    So the crawl keeps a digest of these for each row that the table has.
    """
    with database(crawl) as db:
        _digest_rows(crawl, db, master, content)
        changed = changed_keys_sql(crawl, master, cursor, pages_only=False)
        if changed:
            _find_changes(crawl, db, master, changed, digests)
            query = f"SELECT key, url, true AS removed FROM {changed} ANTI JOIN {table_sql(crawl, master)} USING (key)"
            for batch in db.sql(query).to_arrow_reader(_REMOVALS_AT_ONCE):
                yield pa.Table.from_batches([batch])
        columns = [column for column in COLUMNS if content or column.name != "content"]
        for rows in RowReader(crawl, db, master, columns, "due" if changed else None).everything():
            yield pa.Table.from_pylist([{**row, "url": row["baseUrl"], "removed": False} for row in rows], _SCHEMA)
        _save(crawl, db, digests, "FROM digests")


def _digest_rows(crawl: Crawl, db: Database, master: Manifest, content: bool) -> None:
    links = table_sql(crawl, master, "linkdb")
    db.execute(f"""
        CREATE TEMP TABLE digests AS
        SELECT key, bit_xor(part) AS digest FROM (
            SELECT split_part(key, ' ', 1) AS key, hash(source || ' ' || anchor) AS part FROM {links}
            UNION ALL
            SELECT key, hash({content}::TEXT || ({indexed_sql(crawl, master)})::TEXT)
            FROM {table_sql(crawl, master)} WHERE page_segment IS NOT NULL)
        GROUP BY key""")


def _find_changes(crawl: Crawl, db: Database, master: Manifest, changed: str, digests: str) -> None:
    """Fill the table `due` with the keys to send."""
    if crawl.fs.stat(digests) is None:
        db.execute(f"CREATE TEMP TABLE due AS SELECT key FROM {table_sql(crawl, master)}")
        return
    crawl.fs.download(digests, sent := crawl.scratch())
    db.execute(f"""
        CREATE TEMP TABLE due AS
        SELECT key FROM digests FULL JOIN {parquet([sent])} sent USING (key)
        WHERE coalesce(digests.digest <> sent.digest, true)
        UNION SELECT key FROM {changed}""")
    # If this run dies, nobody knows which state of these rows the table has.
    _save(crawl, db, digests, "FROM digests ANTI JOIN due USING (key) UNION ALL SELECT key, NULL FROM due")


def _save(crawl: Crawl, db: Database, path: str, query: str) -> None:
    copy_to(db, local := crawl.scratch(), query)
    crawl.fs.put(path, local)
