"""What a crawl needs of a file system. Nothing depends on renaming a folder."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True, slots=True)
class FileInfo:
    path: str
    size: int
    modified: float


class FileSystem(Protocol):
    """Files under one root, named by relative paths with `/`. Safe to use from several threads.

    A write is atomic and durable: a reader sees the whole file or none of it. Folders appear as needed.
    A file that is absent raises MissingFileError, and any other failure StorageError.
    """

    @property
    def location(self) -> str:
        """The root, as an absolute path or a URL that `open_filesystem` takes. Holds no secret."""

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        """Return the file's bytes from `start`: at most `length`, or all."""

    def stat(self, path: str) -> FileInfo | None:
        """Return a file's size and time of change, or None if there is no such file."""

    def list(self, folder: str = "") -> Iterator[FileInfo]:
        """Yield every file below the folder, at any depth and in any order. A folder that is absent is empty."""

    def put(self, path: str, data: bytes | Path) -> None:
        """Write or replace a file. A local file given as `data` may be hard-linked, so it must not change after."""

    def put_if_absent(self, path: str, data: bytes | Path) -> bool:
        """Write a file only if its name is free. Of several racers exactly one gets True."""

    def download(self, path: str, target: Path) -> None:
        """Copy a file to local disk."""

    def delete(self, path: str) -> None:
        """Remove a file if it exists."""

    def local_path(self, path: str) -> Path | None:
        """Return the path at which the file can be opened directly, or None unless the file system is a local disk."""


@dataclass(frozen=True, slots=True)
class RemoteLocation:
    """A URL that holds no secret. The path is taken as written, like Hadoop's and AWS's own tools take it."""

    scheme: str
    authority: str
    path: str  # No slash at either end.

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}/{self.path}".rstrip("/")

    def below(self, path: str) -> str:
        """Return the server's name for a file of the crawl."""
        return f"{self.path}/{path}".strip("/")
