"""The robots.txt rules of all the hosts in a fetch, in bounded memory and with a bounded share of the loop's time."""

import os
import tempfile
import time
from collections import OrderedDict
from pathlib import Path
from typing import IO, NamedTuple

from crawl_ops.fetching.robots import KEPT_BYTES, Rules

_PARSED_BYTES = 4 * 2**20
"""The text of the rules that stay parsed, which takes up to forty times as much."""
_CHEAP_BYTES = 4096
_BURST_SECONDS = 0.02


class Entry(NamedTuple):
    size: int
    place: str | int
    """The text itself, or where it starts in the scratch file."""


class RuleBook:
    def __init__(self, agent: str, scratch: Path) -> None:
        self._agent, self._scratch = agent, scratch
        self._file: IO[bytes] | None = None
        self._parsed: OrderedDict[Entry, Rules] = OrderedDict()
        self._parsed_bytes = 0
        self._free_at = 0.0

    def add(self, text: str) -> Entry:
        if len(text) <= KEPT_BYTES:
            return Entry(len(text), text)
        self._file = self._file or tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115
        start = self._file.seek(0, os.SEEK_END)
        return Entry(self._file.write(text.encode()), start)

    def free_at(self, entry: Entry) -> float:
        """Return when, on the monotonic clock, these rules may be asked. Long ones share half of the loop's time."""
        return self._free_at if entry.size > _CHEAP_BYTES else 0.0

    def allows(self, entry: Entry, url: str) -> bool:
        if entry.size <= _CHEAP_BYTES:
            return not entry.size or self._rules(entry).allows(url)
        began = time.monotonic()
        allowed = self._rules(entry).allows(url)
        self._free_at = max(self._free_at, began - _BURST_SECONDS) + 2 * (time.monotonic() - began)
        return allowed

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _rules(self, entry: Entry) -> Rules:
        if (rules := self._parsed.get(entry)) is None:
            rules = self._parsed[entry] = Rules(self._text(entry), self._agent)
            self._parsed_bytes += entry.size
            while self._parsed_bytes > _PARSED_BYTES:
                self._parsed_bytes -= self._parsed.popitem(last=False)[0].size
        self._parsed.move_to_end(entry)
        return rules

    def _text(self, entry: Entry) -> str:
        if isinstance(entry.place, str):
            return entry.place
        assert self._file
        self._file.seek(entry.place)
        return self._file.read(entry.size).decode()
