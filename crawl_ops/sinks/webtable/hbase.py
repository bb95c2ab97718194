"""Read and write the `webpage` table in HBase."""

import time
from collections.abc import Callable, Iterator
from itertools import islice

import pyarrow as pa

from crawl_ops.errors import InputError
from crawl_ops.sinks.webtable import cells
from crawl_ops.sinks.webtable.gateway import Gateway, StoredRow
from crawl_ops.sinks.webtable.layout import FAMILIES, Row
from crawl_ops.sinks.webtable.table import fitted, has_short_key

_LONGEST_KEY = 8000
_LARGEST_CELL = 10 * 2**20 - 2 * _LONGEST_KEY  # HBase's default limit counts the key too.
_PUT_BYTES = 8 * 2**20
_CELLS_AT_ONCE = 1000


class HBaseTable:
    """A row is put whole under one new timestamp, and then its older cells are deleted, so it is never absent."""

    def __init__(self, address: str) -> None:
        self._gateway = Gateway(address)
        self.target = self._gateway.name
        self._cleared_at: int | None = None

    def close(self) -> None:
        self._gateway.close()

    def create(self) -> None:
        present = self._gateway.families() or ()
        if missing := [family for family in FAMILIES if family not in present]:
            self._gateway.add_families(missing)

    def first_row(self) -> Row | None:
        if "f" not in (self._gateway.families() or ()):
            return None
        for row in islice(self._gateway.scan(["f:st", "f:ts", "f:jobstream"], 10), 1):
            if not any(self._gateway.cell_names([row.key])):
                raise InputError(
                    f"The gateway of {self.target} takes no keys in base64. It must be HBase 2.6 or later."
                )
            return {"jobstreamRecord": row.cells.get(b"f:jobstream", b"").decode(errors="replace")}
        return None

    def rows(self, on_bad: Callable[[str], None]) -> Iterator[Row]:
        present = self._gateway.families()
        if present is None or "f" not in present:
            raise InputError(f"There is no table with the family f at {self.target}. Check the table's name.")
        for row in self._gateway.scan([each for each in FAMILIES if each in present and each != "il"], _CELLS_AT_ONCE):
            try:
                yield cells.decode(row.key, row.cells)
            except ValueError as error:
                on_bad(f'The row "{row.key.decode(errors="replace")[:200]}": {error}. Skipped.')

    def clear(self) -> None:
        """Begin a start-over. The old rows stay readable until `commit` removes those that were not sent again."""
        self._cleared_at = _now()

    def write(self, rows: pa.Table) -> None:
        held: dict[bytes, cells.Cells] = {}
        size = 0
        for row in rows.to_pylist(maps_as_pydicts="lossy"):
            if has_short_key(row["key"], _LONGEST_KEY):
                if not _fits(encoded := cells.encode(row)):
                    encoded = cells.encode(fitted(row, lambda less: _fits(cells.encode(less)), "a cell's 10 MiB"))
                held[row["key"].encode()] = encoded
                size += sum(len(name) + len(data) + len(row["key"]) for name, data in encoded.items())
            if size > _PUT_BYTES:
                self._replace(held)
                held, size = {}, 0
        if held:
            self._replace(held)

    def remove(self, rows: pa.Table) -> None:
        keys = [key.encode() for key in rows["key"].to_pylist() if len(key) <= _LONGEST_KEY]
        for row in self._gateway.cell_names(keys):
            self._delete(row)

    def commit(self) -> None:
        if self._cleared_at is not None:
            for row in self._gateway.scan(FAMILIES, _CELLS_AT_ONCE, values=False, before=self._cleared_at):
                self._gateway.delete(row.key, FAMILIES, self._cleared_at - 1)
            self._cleared_at = None

    def _replace(self, rows: dict[bytes, cells.Cells]) -> None:
        old = list(self._gateway.cell_names(list(rows)))
        # Later than what is there, even if another machine's clock wrote that.
        self._gateway.put(rows, max([_now(), *(row.written_at + 1 for row in old)]))
        for row in old:
            if any(name.partition(b":")[0].decode() in FAMILIES for name in row.cells.keys() - rows[row.key].keys()):
                self._delete(row)

    def _delete(self, row: StoredRow) -> None:
        self._gateway.delete(row.key, FAMILIES, row.written_at)


def _fits(row: cells.Cells) -> bool:
    return all(len(name) + len(data) <= _LARGEST_CELL for name, data in row.items())


def _now() -> int:
    return time.time_ns() // 10**6
