"""The crawl's documents in Solr, under the field names of Nutch's schema."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from crawl_ops.errors import StorageError
from crawl_ops.escaping import for_terminal
from crawl_ops.search.documents import DocumentChanges, document_changes
from crawl_ops.sinks.sink import feed_sink
from crawl_ops.sinks.solr_core import BadRequestError, SolrCore
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.database import Database, database, name_values
from crawl_ops.storage.feed import Cursor
from crawl_ops.storage.manifest import Manifest

log = logging.getLogger(__name__)

_TEXT, _STRING = {"type": "text_general", "multiValued": False}, {"type": "string"}
FIELDS: dict[str, dict[str, Any]] = {
    "url": _TEXT,
    "host": _STRING,
    "title": _TEXT,
    "content": _TEXT,
    "anchor": {**_TEXT, "multiValued": True},
    "lang": _STRING,
    "type": {**_STRING, "multiValued": True},
    "tstamp": {"type": "pdate"},
    "digest": _STRING,
    "segment": _STRING,
    "boost": {"type": "pfloat"},
    "subcollection": {**_STRING, "multiValued": True},
}
_AT_ONCE = 1000
_REFUSALS_IN_A_ROW = 100


@dataclass(frozen=True)
class SolrUpdate:
    url: str
    written: int
    removed: int
    refused: int
    started_over: str | None

    def __str__(self) -> str:
        refused = f", {self.refused:,} refused" if self.refused else ""
        everything = f" (everything was sent: {self.started_over})" if self.started_over else ""
        return f"Solr at {self.url}: {self.written:,} written, {self.removed:,} removed{refused}{everything}."


def index_solr(
    crawl: Crawl, url: str, *, rebuild: bool = False, warn: Callable[[str], None] = log.warning
) -> SolrUpdate:
    """Bring a core up to the crawl. Each document that it refuses goes to `warn`, and is left out until it changes."""
    with closing(SolrCore(url)) as core, database(crawl) as db:
        sink = _SolrSink(core, db, crawl.current().crawl_id, warn)
        core.require(FIELDS)
        # A core that was emptied or made afresh is behind any cursor.
        is_empty = not core.count(sink.own_documents)
        sent = feed_sink(crawl, sink, _documents, rebuild=rebuild or is_empty, begin=_with_links)
    reason = "the core held none of this crawl" if is_empty else sent.started_over
    return SolrUpdate(core.url, sent.written - sink.refused, sent.removed + sink.swept, sink.refused, reason)


def _with_links(crawl: Crawl, cursor: Cursor | None) -> tuple[Manifest, Cursor | None]:
    changes = document_changes(crawl, cursor)
    return changes.master, changes.since


def _documents(crawl: Crawl, master: Manifest, cursor: Cursor | None) -> Iterator[pa.Table]:
    changes = DocumentChanges(crawl, master, cursor)
    for removed, batches in ((True, changes.removed()), (False, changes.documents())):
        for batch in batches:
            yield pa.Table.from_batches([batch]).append_column("removed", pa.repeat(removed, len(batch)))


class _SolrSink:
    """The core may hold other documents, and goes on answering. So a start-over empties nothing: it ends by
    deleting the documents that bear this crawl's mark and were not sent."""

    def __init__(self, core: SolrCore, db: Database, crawl_id: str, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._core = core
        self._db = db
        self._mark = f"jobstream{crawl_id}"  # One word, whichever way the field is analysed.
        self._sweeping = False
        self._accepted = self._in_a_row = 0
        self._refused: list[str] = []
        self._last_cause = ""
        self.own_documents = f"subcollection:{self._mark}"
        self.swept = 0

    @property
    def target(self) -> str:
        return self._core.url

    @property
    def refused(self) -> int:
        return len(self._refused)

    def clear(self) -> None:
        self._sweeping = True
        self._db.execute("CREATE TEMP TABLE sent (id VARCHAR); CREATE TEMP TABLE held (id VARCHAR)")

    def write(self, rows: pa.Table) -> None:
        self._add([self._document(row) for row in rows.drop_columns("fields").to_pylist()])
        if self._sweeping:
            self._note("sent", rows["url"].to_pylist())

    def remove(self, rows: pa.Table) -> None:
        self._delete(rows["url"].to_pylist())

    def commit(self) -> None:
        if self._sweeping and self._refused and not self._accepted:
            raise self._refuses_all()
        self._delete(self._refused)  # Or the page's earlier text would still be found.
        self._core.update({"commit": {}})
        if self._sweeping:
            self._sweep()

    def _document(self, row: dict[str, Any]) -> dict[str, Any]:
        document = {
            "id": row["url"],
            "url": row["url"],
            "host": row["host"],
            "title": row["title"],
            "content": row["text"],
            "anchor": row["anchors"] or None,
            "lang": row["language"],
            "type": row["content_type"],
            "tstamp": row["fetched_at"],
            "digest": row["signature"].hex(),
            "segment": row["segment"],
            "boost": row["score"],
            "subcollection": self._mark,
        }
        return {name: value for name, value in document.items() if value is not None}

    def _add(self, documents: list[dict[str, Any]]) -> None:
        """Solr stops at the first bad document, so a refused batch is halved until that one is alone."""
        try:
            skipped = self._core.update(documents)
        except BadRequestError as error:
            if half := len(documents) // 2:
                self._add(documents[:half])
                self._add(documents[half:])
                return
            skipped = [{"id": documents[0]["id"], "message": error.cause}]
        self._accepted += len(documents) - len(skipped)
        self._in_a_row = self._in_a_row + len(skipped) if len(skipped) == len(documents) else 0
        for refusal in skipped:
            self._warn(for_terminal(f"Solr refused {refusal['id']}: {refusal['message']}"))
            self._refused.append(refusal["id"])
            self._last_cause = refusal["message"]
        if self._in_a_row >= _REFUSALS_IN_A_ROW:
            raise self._refuses_all()

    def _refuses_all(self) -> StorageError:
        return StorageError(
            f"Solr at {self.target} refuses every document: {self._last_cause}. Mend its schema and run it again."
        )

    def _delete(self, ids: list[str]) -> None:
        for start in range(0, len(ids), _AT_ONCE):
            self._core.update({"delete": ids[start : start + _AT_ONCE]})

    def _sweep(self) -> None:
        for ids in self._core.ids(self.own_documents):
            self._note("held", ids)
        for batch in self._db.sql("FROM held ANTI JOIN sent USING (id)").to_arrow_reader(_AT_ONCE):
            self._delete(batch["id"].to_pylist())
            self.swept += len(batch)
        if self.swept:
            self._core.update({"commit": {}})

    def _note(self, table: str, ids: list[str]) -> None:
        name_values(self._db, "ids", "id", ids)
        self._db.execute(f"INSERT INTO {table} FROM ids")
