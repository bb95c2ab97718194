"""The sites that bring imported URLs into a crawl's scope."""

from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from crawl_ops.crawldb.sites import NEW_SITES, sites_table
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.database import Database, copy_to, parquet, temp_table
from crawl_ops.storage.manifest import Manifest
from crawl_ops.storage.regions import Edit, apply_edit, table_sql
from crawl_ops.urls.scope import Site

ORIGIN = "regexp_extract(url, '^[a-z]+://[^/]*')"
_NEW_SITES = f"{NEW_SITES} ORDER BY key, trusted DESC"
_BATCH_ROWS = 100_000
_ORIGINS = pa.schema({"origin": pa.string(), "site": pa.string()})


def add_sites(
    crawl: Crawl, db: Database, draft: Manifest, records: Sequence[Path], given: Sequence[Path]
) -> tuple[Manifest, Path]:
    """Add the `given` sites, and one for each origin whose records name none. Also return a file of origin and site.

    A new site is the narrowest folder that holds its origin's records. It is not trusted, since another crawl
    found these URLs on pages that anyone may have written.
    """
    draft = apply_edit(crawl, db, draft, Edit("sites", given, _NEW_SITES))
    query = f"""
        SELECT origin, low, high, min(known.url) AS site
        FROM (SELECT {ORIGIN} AS origin, min(url) AS low, max(url) AS high
              FROM {parquet(records)} WHERE site IS NULL GROUP BY 1) span
        LEFT JOIN (SELECT url, mode, {ORIGIN} AS known_origin FROM {table_sql(crawl, draft, "sites")}) known
          ON known_origin = origin
         AND (coalesce(mode, $mode) <> 'prefix' OR starts_with(low, known.url) AND starts_with(high, known.url))
        GROUP BY ALL"""
    spans = temp_table(db, "spans", query, {"mode": draft.settings.scope.mode})
    origins = temp_table(db, "origins", f"SELECT origin, site FROM {spans} WHERE site IS NOT NULL")
    files: list[Path] = []
    query = f"SELECT origin, low, high, site FROM {spans} WHERE rowid >= $start AND rowid < $start + $rows"
    while rows := db.execute(query, {"start": len(files) * _BATCH_ROWS, "rows": _BATCH_ROWS}).fetchall():
        folders = {origin: _common_folder(low, high) for origin, low, high, site in rows if site is None}
        files.append(untrusted_sites_file(crawl, folders.values()))
        db.register("batch", pa.table([list(folders), list(folders.values())], _ORIGINS))
        db.execute(f"INSERT INTO {origins} FROM batch")
    copy_to(db, target := crawl.scratch(), f"FROM {origins}")
    return apply_edit(crawl, db, draft, Edit("sites", files, _NEW_SITES)), target


def untrusted_sites_file(crawl: Crawl, urls: Iterable[str]) -> Path:
    target = crawl.scratch()
    pq.write_table(sites_table([Site(url, trusted=False) for url in urls]).sort_by("key"), target)
    return target


def _common_folder(low: str, high: str) -> str:
    first, last = (url.partition("?")[0].split("/")[:-1] for url in (low, high))
    shared = takewhile(lambda pair: pair[0] == pair[1], zip(first, last, strict=False))
    return "".join(f"{part}/" for part, _ in shared)
