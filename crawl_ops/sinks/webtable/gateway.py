"""A client for HBase's REST gateway. Keys travel in base64, since the gateway reads `*` and `,` in a plain one."""

from base64 import b64decode, b64encode, urlsafe_b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import starmap
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import requests

from crawl_ops.errors import InputError, JobStreamError
from crawl_ops.settings.secrets import expand
from crawl_ops.sinks.webtable.cells import Cells
from crawl_ops.sinks.webtable.table import DEFAULT_NAME
from crawl_ops.storage.retries import RefusedError, TransientError, is_transient, retried

_TIMEOUTS = (10, 300)
_PAUSES = (0.5, 2.0)
_ADVICE = "Check the server and run it again."
_LONGEST_QUERY = 6000
_KEYS_ONLY = '{"type": "KeyOnlyFilter"}'


@dataclass
class StoredRow:
    key: bytes
    cells: Cells
    written_at: int
    """The latest of its cells' timestamps."""


class Gateway:
    def __init__(self, address: str) -> None:
        try:
            parts = urlsplit(address)
            port = parts.port or 8080
        except ValueError:
            parts = None
        if not parts or not parts.hostname or parts.query or "/" in parts.path.strip("/"):
            raise InputError("Write an HBase table's address as hbase://HOST:PORT/TABLE, with its REST gateway's port.")
        host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
        self.table = unquote(parts.path.strip("/")) or DEFAULT_NAME
        self.name = f"{parts.scheme}://{host}:{port}/{self.table}"
        self._url = f"{parts.scheme.partition('+')[2] or 'http'}://{host}:{port}/{quote(self.table, safe=':')}"
        self._session = requests.Session()
        # The last is for a gateway that guards against cross-site requests.
        self._session.headers.update({"Accept": "application/json", "Encoding": "b64", "X-XSRF-HEADER": "1"})
        if parts.username:
            self._session.auth = (expand(unquote(parts.username)), expand(unquote(parts.password or "")))

    def close(self) -> None:
        self._session.close()

    def families(self) -> set[str] | None:
        """Return the table's column families, or None if there is no such table."""
        schema = self._json(self._call("GET", "schema", may_be_absent=True))
        return None if schema is None else {family["name"] for family in schema.get("ColumnSchema", ())}

    def add_families(self, families: Sequence[str]) -> None:
        """Add column families, creating the table if need be."""
        columns = [{"name": family, "VERSIONS": "1"} for family in families]
        self._call("POST", "schema", json={"name": self.table, "ColumnSchema": columns})

    def put(self, rows: Mapping[bytes, Cells], timestamp: int) -> None:
        def cell(name: bytes, data: bytes) -> dict[str, object]:
            return {"column": _base64(name), "timestamp": timestamp, "$": _base64(data)}

        body = [{"key": _base64(key), "Cell": list(starmap(cell, cells.items()))} for key, cells in rows.items()]
        self._call("PUT", _url_base64(b"rows"), json={"Row": body})

    def delete(self, key: bytes, families: Sequence[str], up_to: int) -> None:
        """Delete those cells of a row that are in these families and have a timestamp of at most `up_to`."""
        columns = ",".join(_url_base64(family.encode()) for family in families)
        self._call("DELETE", f"{_url_base64(key)}/{columns}/{up_to}")

    def cell_names(self, keys: Sequence[bytes]) -> Iterator[StoredRow]:
        """Yield those of the rows that exist, without their values."""
        query = ""
        for place, key in enumerate(keys, 1):
            query += f"&row={_url_base64(key)}"
            if len(query) > _LONGEST_QUERY or place == len(keys):
                path = f"multiget?filter=KeyOnlyFilter(){query}"
                yield from _rows(self._json(self._call("GET", path, may_be_absent=True)))
                query = ""

    def scan(
        self, columns: Sequence[str], cells_at_once: int, *, values: bool = True, before: int | None = None
    ) -> Iterator[StoredRow]:
        """Yield the table's rows whole. The gateway counts cells, so a row may arrive in parts."""
        options = {"batch": cells_at_once, "caching": 20, "column": [_base64(name.encode()) for name in columns]}
        options |= {} if values else {"filter": _KEYS_ONLY}
        options |= {} if before is None else {"endTime": before}
        created = self._call("POST", "scanner", json=options)
        # Only its id: behind a proxy the gateway does not know its own address.
        scanner = f"scanner/{created.headers.get('Location', '').rpartition('/')[2]}"
        held: StoredRow | None = None
        try:
            # Not repeated after a failure, which may have moved the scanner on.
            while (answer := self._call("GET", scanner, repeatable=False)).status_code != requests.codes.no_content:
                for row in _rows(self._json(answer)):
                    if held and held.key == row.key:
                        held.cells.update(row.cells)
                        continue
                    if held:
                        yield held
                    held = row
        finally:
            with suppress(JobStreamError):
                self._call("DELETE", scanner, repeatable=False)
        if held:
            yield held

    def _call(
        self, method: str, path: str, json: Any = None, *, may_be_absent: bool = False, repeatable: bool = True
    ) -> requests.Response:
        def attempt() -> requests.Response:
            try:
                answer = self._session.request(
                    method, f"{self._url}/{path}", json=json, timeout=_TIMEOUTS, allow_redirects=False
                )
            except requests.RequestException as error:
                raise TransientError(f"its REST gateway does not answer ({type(error).__name__})") from None
            if answer.status_code < 300 or (may_be_absent and answer.status_code == requests.codes.not_found):
                return answer
            cause = f"its REST gateway answered {answer.status_code} {' '.join(answer.text.split())[:300]}"
            raise TransientError(cause) if is_transient(answer.status_code) else RefusedError(f"{cause}. {_ADVICE}")

        return retried(f"use {self.name}", attempt, _PAUSES if repeatable else (), _ADVICE)

    def _json(self, answer: requests.Response) -> Any:
        try:
            return answer.json() if answer.ok else None
        except ValueError:
            raise JobStreamError(f"{self.name} is not an HBase REST gateway. Check the port.") from None


def _rows(answer: Any) -> Iterator[StoredRow]:
    for row in (answer or {}).get("Row", ()):
        cells = {b64decode(cell["column"]): b64decode(cell.get("$") or "") for cell in row["Cell"]}
        yield StoredRow(b64decode(row["key"]), cells, max(cell["timestamp"] for cell in row["Cell"]))


def _base64(data: bytes) -> str:
    return b64encode(data).decode()


def _url_base64(data: bytes) -> str:
    return urlsafe_b64encode(data).decode().rstrip("=")
