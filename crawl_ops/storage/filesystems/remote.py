"""What the file systems on HDFS and S3 share: timeouts, retries, and reading a file."""

import io
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from crawl_ops.errors import MissingFileError
from crawl_ops.storage.filesystems.streams import destination
from crawl_ops.storage.retries import RefusedError, retried

T = TypeVar("T")

CONNECT_TIMEOUT = 5
READ_TIMEOUT = 60


class NotFoundError(RefusedError):
    """The server has no such file."""


class PastTheEndError(RefusedError):
    """A read began at or after the end of the file."""


class RemoteFileSystem(ABC):
    location: str

    def local_path(self, path: str) -> None:
        return None

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        buffer = io.BytesIO()
        # A range of no bytes is invalid on S3, and some versions of HDFS take it to mean everything.
        self._copy(path, buffer, start, None if length is None else max(length, 1))
        return buffer.getvalue()[:length]

    def download(self, path: str, target: Path) -> None:
        with destination(target) as file:
            self._copy(path, file)

    @abstractmethod
    def _get(self, path: str, into: BinaryIO, start: int, length: int | None) -> None:
        """Make one attempt to copy a range of a file."""

    def _copy(self, path: str, into: BinaryIO, start: int = 0, length: int | None = None) -> None:
        def attempt() -> None:
            into.seek(0)
            into.truncate()
            try:
                with suppress(PastTheEndError):
                    self._get(path, into, start, length)
            except NotFoundError as error:
                raise MissingFileError(f"{self.location}/{path} does not exist.") from error

        self._retried("read", path, attempt)

    def _retried(self, verb: str, path: str, attempt: Callable[[], T]) -> T:
        return retried(f"{verb} {self.location}/{path}".rstrip("/"), attempt)
