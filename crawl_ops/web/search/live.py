"""The index behind a search page, kept up with its crawl while the page is in use."""

import logging
import math
import threading
import time

from starlette.exceptions import HTTPException

from crawl_ops.errors import JobStreamError
from crawl_ops.search.folder import IndexFolder
from crawl_ops.search.indexer import catch_up
from crawl_ops.search.searcher import Searcher
from crawl_ops.storage.crawl import Crawl

log = logging.getLogger(__name__)

CHECK_SECONDS = 10.0
_FIRST_BUILD_SECONDS = 5.0
_BUILDING = "The index is being built. Try again in a moment."
_NOT_BUILT = "There is no index, and building one failed. The server's log says why."


class LiveIndex:
    def __init__(self, location: str) -> None:
        self._location = location
        self._lock = threading.Lock()
        self._folder: IndexFolder | None = None
        self._searcher: Searcher | None = None
        self._updater: threading.Thread | None = None
        self._checked = -math.inf
        self.takes_submissions = False

    def searcher(self) -> Searcher:
        """Return a searcher of the latest committed index. Wait, briefly, only if there is none yet."""
        updater = self._check()
        if (searcher := self._latest()) is None:
            updater.join(_FIRST_BUILD_SECONDS)
            still_building = updater.is_alive()
            if (searcher := self._latest()) is None:
                raise HTTPException(503, _BUILDING if still_building else _NOT_BUILT)
        return searcher

    def _check(self) -> threading.Thread:
        with self._lock:
            due = time.monotonic() - self._checked >= CHECK_SECONDS
            if self._updater is None or (due and not self._updater.is_alive()):
                self._updater = threading.Thread(target=self._update, daemon=True)
                self._updater.start()
            return self._updater

    def _update(self) -> None:
        try:
            with Crawl.open(self._location) as crawl:
                self._look_at(crawl)
                catch_up(crawl)
        except JobStreamError as error:
            log.warning("The index of %s is not updated: %s", self._location, error)
        finally:
            self._checked = time.monotonic()

    def _look_at(self, crawl: Crawl) -> IndexFolder:
        self.takes_submissions = crawl.current().settings.submissions.enabled
        self._folder = IndexFolder.of(crawl)
        return self._folder

    def _latest(self) -> Searcher | None:
        if (folder := self._folder) is None:
            with Crawl.open(self._location) as crawl:
                folder = self._look_at(crawl)
        state = folder.state()
        with self._lock:
            if self._searcher is None or self._searcher.state != state:
                self._searcher = Searcher(folder, state) if state else None
            return self._searcher
