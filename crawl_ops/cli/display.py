"""Show a running crawl: one live line on a terminal, and otherwise plain lines at a steady pace."""

import logging
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Self

from crawl_ops.cli.terminal import say
from crawl_ops.errors import JobStreamError
from crawl_ops.escaping import for_terminal

_SPINNER = "|/-\\"
_FRAME_SECONDS, _FRAMES_A_READING, _PLAIN_SECONDS = 0.125, 4, 10.0
_ERASE = "\r\x1b[K"


class Display(logging.Handler):
    """Asks `describe` for the state from a thread of its own, and prints `news` and the steps' warnings above it."""

    def __init__(self, describe: Callable[[], str], news: Callable[[], list[str]] = list) -> None:
        super().__init__(logging.WARNING)
        self._describe, self._news = describe, news
        self._live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._ended = threading.Event()
        self._printing = threading.RLock()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        logging.getLogger("crawl_ops").addHandler(self)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        logging.getLogger("crawl_ops").removeHandler(self)
        self._ended.set()
        self._thread.join()
        with suppress(JobStreamError, OSError):
            self._tell_news()
        self._draw("")

    def note(self, text: str) -> None:
        """Print a line that stays."""
        with self._printing:
            self._draw("")
            say(text)

    def emit(self, record: logging.LogRecord) -> None:
        self.note(record.getMessage())

    def _watch(self) -> None:
        state, frame, printed = "", 0, time.monotonic()
        while not self._ended.wait(_FRAME_SECONDS if self._live else _FRAME_SECONDS * _FRAMES_A_READING):
            # If the storage is in trouble, the step that needs it will say so.
            with suppress(JobStreamError, OSError):
                if not self._live or frame % _FRAMES_A_READING == 0:
                    self._tell_news()
                    state = self._describe()
                if not self._live and time.monotonic() - printed >= _PLAIN_SECONDS:
                    printed = time.monotonic()
                    self.note(state)
            self._draw(f"{_SPINNER[frame % len(_SPINNER)]} {state}")
            frame += 1

    def _tell_news(self) -> None:
        for line in self._news():
            self.note(line)

    def _draw(self, line: str) -> None:
        if self._live:
            with self._printing, suppress(OSError):
                # A line that wrapped could not be erased.
                sys.stderr.write(_ERASE + for_terminal(line)[: _columns() - 1])
                sys.stderr.flush()


class _Say(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextmanager
def showing_log(name: str) -> Iterator[None]:
    """Print a logger's progress lines and warnings on standard error."""
    logger, handler = logging.getLogger(name), _Say()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def _columns() -> int:
    return os.get_terminal_size(sys.stderr.fileno()).columns or shutil.get_terminal_size().columns
