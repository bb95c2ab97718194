"""`readdb`: the crawldb's statistics and records, in Nutch's layouts."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import chain

import duckdb

from crawl_ops.errors import InputError
from crawl_ops.importing.java_formats import double_text, float_text
from crawl_ops.importing.nutch_dumps import DB_CODES
from crawl_ops.nutch.arguments import Call
from crawl_ops.nutch.datum import COLUMNS, CSV_HEADER, STATUS_NAME, Datum
from crawl_ops.nutch.environment import environment
from crawl_ops.nutch.expressions import expression_sql, unsupported
from crawl_ops.nutch.paths import crawl_at, existing, write_output
from crawl_ops.settings.durations import DAY
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.database import Database, Params, database, literal, one
from crawl_ops.storage.regions import overlapping, regions_sql, table_sql
from crawl_ops.urls.key import key_of
from crawl_ops.urls.normalise import normalise
from crawl_ops.urls.patterns import compile_pattern

PART = "part-r-00000"
_BATCH_ROWS = 10_000
_QUANTILES = (0.01, 0.05, 0.1, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.9, 0.95, 0.99)
_FORMATS = {"normal": Datum.as_normal, "csv": Datum.as_csv, "json": Datum.as_json}
_MODES = {
    "-stats": ("-sort",),
    "-url": (),
    "-topN": (),
    "-dump": ("-format", "-regex", "-status", "-retry", "-expr", "-sample"),
}


def readdb(call: Call) -> None:
    mode = call.mode(_MODES)
    if mode != "-topN" and call.words[1:]:
        raise call.syntax.misuse(f'"{call.words[1]}" is one argument too many.')
    environment(call)
    with existing(crawl_at(call.words[0])) as crawl, database(crawl) as db:
        {"-stats": _stats, "-url": _url, "-topN": _top, "-dump": _dump}[mode](call, crawl, db)


def datums(db: Database, rows: str, params: Params | None = None) -> Iterator[Datum]:
    """Read crawldb records as Datums. `rows` is SQL for what follows FROM."""
    for batch in db.sql(f"SELECT {COLUMNS} FROM {rows}", params=params).to_arrow_reader(_BATCH_ROWS):
        yield from (Datum(**row | {"metadata": dict(row["metadata"] or ())}) for row in batch.to_pylist())


def url_filter(call: Call) -> Callable[[str], object]:
    if (text := call.flags.get("-regex")) is None:
        return bool
    try:
        compile_pattern(text)
        search = compile_pattern(f"^(?:{text})$").search
    except ValueError as error:
        raise InputError(f"-regex: {error}.") from None

    def matches(url: str) -> object:
        try:
            return search(url)
        except TimeoutError:
            raise InputError(f"-regex ran out of time on {url}. Simplify it.") from None

    return matches


def _url(call: Call, crawl: Crawl, db: Database) -> None:
    url = normalise(call.flags["-url"])
    key = key_of(url) if url else ""
    records = regions_sql(crawl, overlapping(crawl.current(), "crawldb", key, key))
    found = list(datums(db, f"{records} WHERE key = $key", {"key": key}))
    call.out(f"URL: {call.flags['-url']}\n{found[0].block() if found else 'not found'}")


def _top(call: Call, crawl: Crawl, db: Database) -> None:
    if not call.words[1:]:
        raise call.syntax.misuse("-topN needs a folder to write to.")
    try:
        least = float(call.words[2]) if call.words[2:] else 0.0
    except ValueError:
        raise call.syntax.misuse(f'The minimum score "{call.words[2]}" is not a number.') from None
    query = f"""
        SELECT score, url FROM {table_sql(crawl, crawl.current())} WHERE score::FLOAT >= $least::FLOAT
        ORDER BY score DESC, url LIMIT {call.count("-topN")}"""
    batches = db.sql(query, params={"least": least}).to_arrow_reader(_BATCH_ROWS)
    lines = (f"{float_text(row['score'])}\t{row['url']}" for batch in batches for row in batch.to_pylist())
    call.out(f"CrawlDb topN: {write_output(crawl, call.words[1], PART, lines)} urls in {call.words[1]}")


def _dump(call: Call, crawl: Crawl, db: Database) -> None:
    if (name := call.flags.get("-format", "normal").lower()) not in _FORMATS:
        raise call.syntax.misuse(f"-format {name} is not supported. Give normal, csv or json.")
    matches, records = url_filter(call), table_sql(crawl, crawl.current())
    found = datums(db, f"(FROM {records} WHERE {_conditions(call, db, records)}) ORDER BY url")
    header = [CSV_HEADER] if name == "csv" else []
    lines = chain(header, (_FORMATS[name](datum) for datum in found if matches(datum.url)))
    count = write_output(crawl, call.flags["-dump"], PART, lines) - len(header)
    call.out(f"CrawlDb dump: {count} records in {call.flags['-dump']}")


def _conditions(call: Call, db: Database, records: str) -> str:
    conditions = [f"retries >= {call.count('-retry', 0) or 0}"]
    if (status := call.flags.get("-status")) is not None:
        if status.lower() not in DB_CODES:
            raise InputError(f'-status: "{status}" is not one of {", ".join(DB_CODES)}.')
        conditions.append(f"{STATUS_NAME} = {literal(status.lower())}")
    if (fraction := call.number("-sample", 1)) is not None:
        conditions.append(f"random() < {fraction}")
    if (expression := call.flags.get("-expr")) is not None:
        conditions.append(expression_sql(expression))
        try:
            one(db, f"SELECT count(*) FILTER ({conditions[-1]}) FROM (FROM {records} LIMIT 100)")
        except (duckdb.ProgrammingError, duckdb.DataError):
            raise unsupported(expression) from None
    return " AND ".join(conditions)


def _stats(call: Call, crawl: Crawl, db: Database) -> None:
    records = table_sql(crawl, crawl.current())
    call.out(f"CrawlDb statistics start: {call.words[0]}\nStatistics for CrawlDb: {call.words[0]}")
    for label, value in _figures(db, records):
        call.out(f"{label}:\t{value}")
    counts = db.execute(f"SELECT {STATUS_NAME}, count(*) FROM {records} GROUP BY 1").fetchall()
    for status, count in sorted(counts, key=lambda row: DB_CODES[row[0]]):
        call.out(f"status {DB_CODES[status]} ({status}):\t{count}")
        if "-sort" in call:
            query = f"SELECT host, count(*) FROM {records} WHERE {STATUS_NAME} = $status GROUP BY 1 ORDER BY 1"
            result = db.execute(query, {"status": status})
            while hosts := result.fetchmany(_BATCH_ROWS):
                call.out("\n".join(f"   {host} :\t{urls}" for host, urls in hosts))
    call.out("CrawlDb statistics: done")


def _figures(db: Database, records: str) -> Iterator[tuple[str, object]]:
    spreads = ", ".join(f"[min({c}), avg({c}), max({c})]" for c in ("fetch_interval", "seconds(next_fetch)", "score"))
    query = f"SELECT count(*), {spreads}, approx_quantile(score, {list(_QUANTILES)}::FLOAT[]) FROM {records}"
    total, intervals, times, scores, quantiles = one(db, query)
    yield "TOTAL urls", total
    if not total:
        return
    for label, seconds in zip(("shortest", "avg", "longest"), map(int, intervals), strict=True):
        yield f"{label} fetch interval", f"{seconds // DAY} days, {datetime.fromtimestamp(seconds % DAY, UTC):%H:%M:%S}"
    for label, seconds in zip(("earliest fetch time", "avg of fetch times", "latest fetch time"), times, strict=True):
        yield label, f"{datetime.fromtimestamp(seconds or 0, UTC):%Y-%m-%dT%H:%M}:00.000+0000"
    for retries, count in db.execute(f"SELECT retries, count(*) FROM {records} GROUP BY 1 ORDER BY 1").fetchall():
        yield f"retry {retries}", count
    for quantile, score in zip(_QUANTILES, quantiles, strict=True):
        yield f"score quantile {quantile}", double_text(score)
    for label, score in zip(("min", "avg", "max"), scores, strict=True):
        yield f"{label} score", double_text(score)
