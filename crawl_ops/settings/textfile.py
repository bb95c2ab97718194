"""Text files as editors and spreadsheets save them: any byte-order mark, any line ending, gzipped or not."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from crawl_ops.errors import InputError

LONGEST_LINE = 65536
_LONGEST_TEXT = 16 * 2**20
_SNIFFED_BYTES = 1024

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)
_FORMATS = {
    b"PK\x03\x04": "a spreadsheet, a document or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file",
    b"%PDF-": "a PDF",
    b"{\\rtf": "a rich text document",
    b"PAR1": "a Parquet file",
    b"BZh9": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
}
_CONTROLS = frozenset(range(32)) - frozenset(b"\t\n\r\x0c\x1a\x1b")


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# Excel's plain "CSV" is in the Windows code page, whose accented letters are almost never valid UTF-8.
_FALLBACK = "jobstream-windows-1252"
codecs.register_error(_FALLBACK, _as_windows_1252)


def read_text(path: str | os.PathLike[str]) -> str:
    """A whole small file, with "\\n" for every line ending. Raises InputError if it cannot be read as text."""
    with _translate_errors(str(path)), Path(path).open("rb") as stream:
        text = _decoded(stream, str(path)).read(_LONGEST_TEXT + 1)
    if len(text) > _LONGEST_TEXT:
        raise InputError(f"{path} is larger than {_LONGEST_TEXT >> 20} MiB; check that it is the file you meant.")
    return text


def read_lines(source: Path | IO[bytes], place: str) -> Iterator[str]:
    """Stream lines without their endings, cut to LONGEST_LINE. Raises InputError where the text cannot be read."""
    with _translate_errors(place):
        if isinstance(source, Path):
            with source.open("rb") as stream:
                yield from _lines(_decoded(stream, place))
        else:
            yield from _lines(_decoded(source, place))


def _lines(text: io.TextIOWrapper) -> Iterator[str]:
    while line := text.readline(LONGEST_LINE):
        rest = line
        while len(rest) == LONGEST_LINE and rest[-1] != "\n":
            rest = text.readline(LONGEST_LINE)
        yield line.removesuffix("\n")


@contextmanager
def _translate_errors(place: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{place} is a damaged or incomplete gzip file; copy or compress it again.") from error
    except UnicodeError as error:
        raise InputError(f"{place} cannot be decoded; save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"{place} cannot be read: {error.strerror}. Check its path and permissions.") from error


def _decoded(stream: IO[bytes] | gzip.GzipFile, place: str) -> io.TextIOWrapper:
    head = stream.read(_SNIFFED_BYTES)
    if head.startswith(b"\x1f\x8b"):
        stream = gzip.GzipFile(fileobj=io.BufferedReader(_Rewound(head, stream)))
        head = stream.read(_SNIFFED_BYTES)
    encoding = _encoding(head, place)
    errors = _FALLBACK if encoding == "utf-8-sig" else "replace"
    return io.TextIOWrapper(io.BufferedReader(_Rewound(head, stream)), encoding, errors)


def _encoding(head: bytes, place: str) -> str:
    for marks, encoding in _MARKS:
        if head.startswith(marks):
            return encoding
    kind = next((kind for magic, kind in _FORMATS.items() if head.startswith(magic)), None)
    if kind is None:
        # Unmarked UTF-16 of mostly Latin text has a NUL in every other byte.
        even, odd = head[::2].count(0), head[1::2].count(0)
        if max(even, odd) > len(head) / 4 and min(even, odd) < len(head) / 20:
            return "utf-16-be" if even > odd else "utf-16-le"
        if sum(byte in _CONTROLS for byte in head) <= max(len(head) / 20, 1):
            return "utf-8-sig"
    raise InputError(f"{place} is {kind or 'binary data'}, not text; unpack it, or save it as plain text or CSV.")


class _Rewound(io.RawIOBase):
    """A stream with its first bytes put back, as a pipe cannot seek. Closing it leaves the stream open."""

    def __init__(self, head: bytes, rest: IO[bytes] | gzip.GzipFile) -> None:
        self._head = io.BytesIO(head)
        self._read = getattr(rest, "read1", rest.read)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
