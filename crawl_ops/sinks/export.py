"""Writing the live pages, or their changes since a cursor, to one WARC, JSON Lines or Parquet stream."""

import gzip
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from importlib.metadata import version
from typing import IO, Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from crawl_ops.errors import InputError
from crawl_ops.sinks import ExportFormat, warc
from crawl_ops.sinks.changes import PAGE, PAGE_TEXT, change_schema, page_changes
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.feed import Cursor, why_start_over
from crawl_ops.storage.manifest import Manifest

_GROUP_BYTES = 32 * 2**20
# JSON allows them in a string, but many readers of lines take them for a line's end.
_LINE_ENDS = {char.encode(): f"\\u{ord(char):04x}".encode() for char in "\x85\u2028\u2029"}


@dataclass(frozen=True)
class ExportOptions:
    format: ExportFormat
    compress: bool = False
    where: str | None = None
    columns: Sequence[str] | None = None
    changes: bool = False
    """Each row says what became of its page since the cursor, or since the crawl began."""
    since: Cursor | None = None
    ignore_noise: bool = False


@dataclass(frozen=True)
class Exported:
    counts: Counter[str]
    """Pages by change: added, changed, removed."""
    cursor: Cursor
    start_over: str | None
    """Why the cursor that was given could not be used, so that every page was written."""


def export(crawl: Crawl, stream: IO[bytes], options: ExportOptions) -> Exported:
    master, columns = crawl.current(), _columns(options)
    start_over = why_start_over(crawl, master, options.since) if options.since else None
    result = Exported(Counter(), Cursor.at(master), start_over)
    names = list(dict.fromkeys(["change", *columns]))
    changes = page_changes(crawl, master, options.since, names, options.where, ignore_noise=options.ignore_noise)

    def tables() -> Iterator[pa.Table]:
        if start_over and options.format is not ExportFormat.WARC:
            # In the data itself, where a program that reads only the file cannot miss it.
            yield pa.Table.from_pylist([{"change": "reset"}], change_schema(columns))
        for rows in changes:
            result.counts.update(rows["change"].to_pylist())
            yield rows.select(columns)

    match options.format:
        case ExportFormat.WARC:
            _write_warc(stream, tables(), _warc_info(master, result), options.compress)
        case ExportFormat.JSONL:
            _write_jsonl(stream, tables(), options.compress)
        case ExportFormat.PARQUET:
            _write_parquet(stream, tables(), change_schema(columns).with_metadata({"cursor": str(result.cursor)}))
    return result


def _columns(options: ExportOptions) -> list[str]:
    if options.format is ExportFormat.WARC:
        if options.columns:
            raise InputError("A WARC holds whole responses. Leave --columns out, or choose jsonl or parquet.")
        return ["change", *warc.COLUMNS]
    if options.format is ExportFormat.PARQUET and options.compress:
        raise InputError("Parquet is compressed already. Leave .gz off its name.")
    chosen = options.columns or (PAGE if options.format is ExportFormat.PARQUET else PAGE_TEXT)
    return list(dict.fromkeys(["change", "url", *chosen] if options.changes else chosen))


def _warc_info(master: Manifest, result: Exported) -> dict[str, str | None]:
    agent = master.settings.agent
    return {
        "software": f"JobStream/{version('jobstream')}",
        "isPartOf": master.crawl_id,
        "operator": agent.contact or None,
        "cursor": str(result.cursor),
        "change": "reset" if result.start_over else None,
    }


def _write_warc(stream: IO[bytes], tables: Iterable[pa.Table], info: dict[str, str | None], compress: bool) -> None:
    writer = warc.WarcWriter(stream, info, compress=compress)
    for row in _rows(tables):
        if row["change"] == "removed":
            writer.removal(row["url"])
        else:
            writer.response(row)


def _write_jsonl(stream: IO[bytes], tables: Iterable[pa.Table], compress: bool) -> None:
    encoder = msgspec.json.Encoder()
    with gzip.GzipFile("", "wb", 6, stream, mtime=0) if compress else nullcontext(stream) as out:
        for rows in tables:
            lines = encoder.encode_lines(list(_rows([rows])))
            for char, escape in _LINE_ENDS.items():
                lines = lines.replace(char, escape)
            out.write(lines)


def _write_parquet(stream: IO[bytes], tables: Iterable[pa.Table], schema: pa.Schema) -> None:
    # Changes come a few rows at a time, and a row group is the unit of compression.
    held, size = [], 0
    with pq.ParquetWriter(stream, schema, compression="zstd") as writer:
        for rows in tables:
            held.append(rows)
            if (size := size + rows.nbytes) >= _GROUP_BYTES:
                writer.write_table(pa.concat_tables(held))
                held, size = [], 0
        if held:
            writer.write_table(pa.concat_tables(held))


def _rows(tables: Iterable[pa.Table]) -> Iterator[dict[str, Any]]:
    for rows in tables:
        yield from rows.to_pylist(maps_as_pydicts="lossy")
