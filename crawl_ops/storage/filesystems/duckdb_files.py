"""Let DuckDB read a fixed set of remote files, through the few fsspec calls that it needs."""

import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from duckdb import DuckDBPyConnection
from fsspec import AbstractFileSystem  # type: ignore[import-untyped]

from crawl_ops.storage.filesystems.protocol import FileSystem
from crawl_ops.storage.filesystems.ranged import RangedFile


def serve_files(connection: DuckDBPyConnection, fs: FileSystem, files: Sequence[tuple[str, int]]) -> list[str]:
    """Register files, each a path and a size, with DuckDB. Return the URLs by which it reads them."""
    served = _ServedFiles(fs, files)
    connection.register_filesystem(served)
    return [served.url(path) for path, _ in files]


class _ServedFiles(AbstractFileSystem):  # type: ignore[misc]
    """Names and sizes are known beforehand, so an outage can only fail a read: it never hides a file."""

    cachable = False

    def __init__(self, fs: FileSystem, files: Sequence[tuple[str, int]]) -> None:
        super().__init__()
        self.protocol = f"crawl{uuid.uuid4().hex[:12]}"  # A connection takes each protocol once.
        self._fs = fs
        self._files = {self.url(path): (path, size) for path, size in files}

    def url(self, path: str) -> str:
        return f"{self.protocol}://{path}"

    def glob(self, path: str, **_: Any) -> list[str]:
        return [path] if path in self._files else []

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "size": self._find(path)[1], "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(1, UTC)  # Files are written once, so what DuckDB has cached stays valid.

    def open(self, path: str, mode: str = "rb", **_: Any) -> RangedFile:
        if mode != "rb":
            raise PermissionError(f"{path} is read-only.")
        return RangedFile(self._fs, *self._find(path))

    def _find(self, url: str) -> tuple[str, int]:
        if url not in self._files:
            raise FileNotFoundError(url)
        return self._files[url]
