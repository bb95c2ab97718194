"""Reading the live copies of chosen pages, a row group at a time and without the columns that nobody asked for."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from crawl_ops.storage.database import Database, arrow, run, translate_errors
from crawl_ops.storage.filesystems.ranged import RangedFile
from crawl_ops.storage.later_fields import with_later_fields
from crawl_ops.storage.manifest import File, Manifest
from crawl_ops.storage.store import Store

_STORED = pa.array(["fetched", "partial"])


def read_copies(
    store: Store, db: Database, master: Manifest, records: str, columns: Sequence[str]
) -> Iterator[pa.Table]:
    """The table `records`, which has `key` and `page_segment`, with some columns of the copies that it points at.

    Only the segments that it names are opened.
    """
    return with_later_fields(store, master, columns, partial(_as_stored, store, db, master, records))


def _as_stored(
    store: Store, db: Database, master: Manifest, records: str, columns: Sequence[str]
) -> Iterator[pa.Table]:
    named = {name for (name,) in db.execute(f"SELECT DISTINCT page_segment FROM {records}").fetchall()}
    for segment in master.segments:
        if segment.name in named:
            query = f"CREATE OR REPLACE TEMP TABLE of_segment AS FROM {records} WHERE page_segment = $name"
            run(db, query, {"name": segment.name})
            for chunk in segment.chunks:
                with translate_errors(store):
                    yield from _of_chunk(store, db, chunk, columns)


def _of_chunk(store: Store, db: Database, chunk: File, columns: Sequence[str]) -> Iterator[pa.Table]:
    is_local = store.fs.local_path(chunk.path) is not None
    with closing(
        pq.ParquetFile(store.local(chunk) if is_local else RangedFile(store.fs, chunk.path, chunk.size))
    ) as file:
        attempts = file.read(["key", "outcome"])
        db.register("chunk_keys", attempts)
        wanted = arrow(db, "FROM of_segment SEMI JOIN chunk_keys USING (key)")
        # For each row of the chunk, its place in `wanted`; null for the others.
        places = pc.if_else(
            pc.is_in(attempts["outcome"], _STORED), pc.index_in(attempts["key"], wanted["key"].combine_chunks()), None
        )
        start = 0
        for group in range(file.num_row_groups):
            here = places.slice(start, file.metadata.row_group(group).num_rows)
            start += len(here)
            if here.null_count < len(here):
                copies = file.read_row_group(group, list(columns)).filter(here.is_valid())
                rows = wanted.take(here.drop_null())
                for name in columns:
                    rows = rows.append_column(name, copies[name])
                yield rows
