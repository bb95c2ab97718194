"""The protocol of a `webpage` table outside the crawl, and opening one by its address."""

import logging
import re
from collections.abc import Callable, Iterator
from pkgutil import resolve_name
from typing import Protocol

from crawl_ops.errors import InputError
from crawl_ops.sinks.sink import Sink
from crawl_ops.sinks.webtable.layout import Row

log = logging.getLogger(__name__)

DEFAULT_NAME = "webpage"
_BACK_ENDS = {
    r"hbase(\+https?)?": "crawl_ops.sinks.webtable.hbase:HBaseTable",
    r"(postgres|postgresql|mysql|mariadb|sqlite)(\+\w+)?": "crawl_ops.sinks.webtable.sql:SqlTable",
}
"""The class for each kind of address. Its client library is imported only when it is used."""
_LARGEST_FIRST = ("content", "text", "jobstreamPage", "outlinks", "inlinks", "headers", "metadata", "title")


class Table(Sink, Protocol):
    def create(self) -> None:
        """Create the table, unless it exists."""

    def first_row(self) -> Row | None:
        """Return the first row, with at least its `jobstreamRecord`, or None if the table is empty."""

    def rows(self, on_bad: Callable[[str], None]) -> Iterator[Row]: ...

    def close(self) -> None: ...


def is_table_address(text: str) -> bool:
    return _back_end_of(text) is not None


def open_table(address: str) -> Table:
    """Return the table at an address. It connects only once it is used."""
    if back_end := _back_end_of(address):
        table: Table = resolve_name(back_end)(address)
        return table
    # The address is not repeated: it may hold a password.
    raise InputError(
        "That is not a table's address. Write hbase://HOST:PORT/TABLE, postgresql://USER@HOST/DATABASE, "
        "mysql://USER@HOST/DATABASE or sqlite:///FILE."
    )


def _back_end_of(address: str) -> str | None:
    return next((name for schemes, name in _BACK_ENDS.items() if re.match(f"(?:{schemes})://", address)), None)


def fitted(row: Row, fits: Callable[[Row], bool], limit: str) -> Row:
    """Return the row with its large columns dropped until it fits, so that one page cannot stop a sync."""
    for name in _LARGEST_FIRST:
        if fits(row):
            break
        if row.get(name):
            log.warning("The %s of %s is left out of the table: it exceeds %s.", name, row["key"], limit)
            row = {**row, name: None}
    return row


def has_short_key(key: str, longest: int) -> bool:
    if len(key) > longest:
        log.warning("%s… is left out of the table: a key there has at most %d characters.", key[:200], longest)
    return len(key) <= longest
