"""Open the local data that an upload reads or a download writes."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from crawl_ops.errors import StorageError

CHUNK = 1024 * 1024


def size_of(data: bytes | Path) -> int:
    with source(data) as file:
        return file.seek(0, io.SEEK_END)


@contextmanager
def source(data: bytes | Path) -> Iterator[BinaryIO]:
    with _translate_errors("read", data), io.BytesIO(data) if isinstance(data, bytes) else data.open("rb") as file:
        yield file


@contextmanager
def destination(target: Path) -> Iterator[BinaryIO]:
    """Open the target for writing. A download that fails leaves no part of the file behind."""
    with _translate_errors("write", target):
        try:
            with target.open("wb") as file:
                yield file
        except BaseException:
            target.unlink(missing_ok=True)
            raise


@contextmanager
def _translate_errors(verb: str, path: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"Cannot {verb} {path if isinstance(path, Path) else 'the data'}: {error.strerror or error}. "
            "Check the scratch folder and its free space, then run it again."
        ) from error
