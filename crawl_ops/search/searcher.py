"""Answering a query from the shards."""

import logging
import os
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

import tantivy

from crawl_ops.errors import DamageError, InputError
from crawl_ops.search.analysis import STEMMED
from crawl_ops.search.folder import IndexFolder, IndexState
from crawl_ops.search.query import Question, read_question, to_query
from crawl_ops.search.schema import StoredPage, digest, schema, shard_of, stored_page
from crawl_ops.search.snippets import Snippet, snippet_of

log = logging.getLogger(__name__)

T = TypeVar("T")

SHARD_SECONDS = 2.0
MAX_RESULTS = 1000
_MOST_OVERDUE = 8


@dataclass(frozen=True)
class Hit:
    url: str
    title: str
    snippet: Snippet
    score: float
    type: str
    fetched_at: datetime

    def to_json(self) -> dict[str, object]:
        return {
            "url": self.url,
            "title": self.title,
            "snippet": self.snippet.text,
            "score": self.score,
            "highlights": self.snippet.highlights,
            "type": self.type,
            "fetched_at": f"{self.fetched_at:%Y-%m-%dT%H:%M:%SZ}",
        }


@dataclass(frozen=True)
class Results:
    hits: tuple[Hit, ...]
    total: int
    missing_shards: int
    """Those that did not answer in time or cannot be read."""

    @property
    def partial(self) -> bool:
        return self.missing_shards > 0


@dataclass(frozen=True)
class _Answer:
    searcher: tantivy.Searcher
    hits: list[tuple[float, tantivy.DocAddress]]
    total: int


class Searcher:
    """The index as it was in one state. Threads may share it."""

    def __init__(self, folder: IndexFolder, state: IndexState, shard_seconds: float = SHARD_SECONDS) -> None:
        self.state = state
        self._shards = [_Shard(folder.shard(state.build, number)) for number in range(state.layout.shards)]
        self._shard_seconds = shard_seconds

    def search(self, typed: str, limit: int = 10, page: int = 1) -> Results:
        if limit < 1 or page < 1 or (page - 1) * limit >= MAX_RESULTS:
            raise InputError(f"Only the first {MAX_RESULTS:,} results can be paged through. Add a word to the query.")
        question, end = read_question(typed), min(page * limit, MAX_RESULTS)
        answers = self._ask(self._shards, partial(_Shard.search, question=question, limit=end))
        found = [(score, answer.searcher, address) for answer in answers for score, address in answer.hits]
        best = sorted(found, key=lambda each: -each[0])[(page - 1) * limit : end]
        hits = tuple(_hit(_stored(searcher, address), score, question) for score, searcher, address in best)
        return Results(hits, sum(answer.total for answer in answers), len(self._shards) - len(answers))

    def page(self, url: str) -> StoredPage | None:
        shard = self._shards[shard_of(url, len(self._shards))]
        if not (answers := self._ask([shard], partial(_Shard.page, url=url))):
            raise DamageError("A part of the index does not answer. If that lasts, run `jobstream index --rebuild`.")
        return answers[0]

    def _ask(self, shards: list["_Shard"], ask: Callable[["_Shard"], T]) -> list[T]:
        """Return the shards' answers that come in time. Tantivy cannot be interrupted, so late ones run on unused."""
        asked = {shard: _in_thread(partial(ask, shard)) for shard in shards if len(shard.overdue) < _MOST_OVERDUE}
        wait(asked.values(), self._shard_seconds)
        answers = []
        for shard, future in asked.items():
            if not future.done():
                shard.overdue.add(future)
                future.add_done_callback(shard.overdue.discard)
            elif error := future.exception():
                log.warning("%s cannot be read (%s). Run `jobstream index --rebuild`.", shard.path, error)
            else:
                answers.append(future.result())
        return answers


class _Shard:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.overdue: set[object] = set()
        self._opened: tuple[tantivy.Searcher, list[str]] | None = None

    def search(self, question: Question, limit: int) -> _Answer:
        searcher, languages = self._open()
        result = searcher.search(to_query(question, languages), limit, weight_by_field="weight")
        return _Answer(searcher, result.hits, result.count)  # type: ignore[attr-defined]

    def page(self, url: str) -> StoredPage | None:
        searcher, _ = self._open()
        hits = searcher.search(tantivy.Query.term_query(schema(), "id", digest(url)), 1).hits
        return _stored(searcher, hits[0][1]) if hits else None

    def _open(self) -> tuple[tantivy.Searcher, list[str]]:
        if self._opened is None:
            index = tantivy.Index.open(str(self.path if os.access(self.path, os.W_OK) else self._linked()))
            index.config_reader("manual")
            searcher = index.searcher()
            self._opened = searcher, [language for language in STEMMED if searcher.doc_freq("language", language)]
        return self._opened

    def _linked(self) -> Path:
        """Mirror a read-only shard by links, since Tantivy writes a lock file even to read."""
        self._mirror = tempfile.TemporaryDirectory(prefix="jobstream-shard-")
        for file in self.path.iterdir():
            if file.suffix != ".lock":
                Path(self._mirror.name, file.name).symlink_to(file)
        return Path(self._mirror.name)


def _in_thread(call: Callable[[], T]) -> Future[T]:
    """Start a call in a daemon thread. A pool would keep the process from ending until its threads do."""
    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:  # A panic in Rust is no Exception.
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def _stored(searcher: tantivy.Searcher, address: tantivy.DocAddress) -> StoredPage:
    try:
        return stored_page(searcher.doc(address))
    except ValueError as error:
        raise DamageError(f"The index is damaged ({error}). Run `jobstream index --rebuild`.") from error


def _hit(page: StoredPage, score: float, question: Question) -> Hit:
    return Hit(page.url, page.title, snippet_of(page.text, question, page.language), score, page.type, page.fetched_at)
