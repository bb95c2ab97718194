"""Reading text files as editors and spreadsheets save them: Unicode or Windows-1252, any line ending, gzip."""

import logging
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from gzip import BadGzipFile, GzipFile
from io import BufferedReader, TextIOWrapper
from json import detect_encoding
from pathlib import Path
from typing import IO, Any

from crawl_ops.errors import InputError

log = logging.getLogger(__name__)

LONGEST_LINE = 65536
_LONGEST_TEXT = 16 * 2**20
# Zip (and so xlsx), xls, PDF, RTF, Parquet, bzip2, xz and zstd.
_OTHER_FORMATS = (b"PK\3\4", b"\xd0\xcf\x11\xe0", b"%PDF-", b"{\\rtf", b"PAR1", b"BZh9", b"\xfd7zXZ", b"(\xb5/\xfd")
_BINARY = re.compile("[\0-\x08\x0b\x0e-\x19\x1c-\x1f\ue000-\uf8ff]")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")  # what "surrogateescape" makes of such bytes
_NOT_UTF8_DATA = re.compile(rf"(?!\s*#\D).*{_NOT_UTF8.pattern}")
_WINDOWS_1252 = dict(enumerate(bytes(range(128, 256)).decode("cp1252", "replace"), 0xDC80))


def read_text(path: str | Path) -> str:
    """Read a whole small file, with "\\n" for every line ending. Raise InputError if it cannot be read as text."""
    text = next(_read_blocks(Path(path), str(path), _LONGEST_TEXT + 1), "")
    if len(text) > _LONGEST_TEXT:
        raise InputError(f"{path} is larger than {_LONGEST_TEXT >> 20} MiB; check that it is the file you meant.")
    return text


def read_lines(source: Path | IO[bytes], place: str) -> Iterator[str]:
    """Stream lines without their endings, cut to LONGEST_LINE. Raise InputError where the text cannot be read."""
    for block in _read_blocks(source, place, LONGEST_LINE):
        *lines, last = block.removesuffix("\n").split("\n")
        yield from (*lines, last[:LONGEST_LINE])


def _read_blocks(source: Path | IO[bytes], place: str, size: int) -> Iterator[str]:
    """Yield the text in blocks of `size` characters, each with the rest of its last line up to LONGEST_LINE."""
    start, warned = 1, False
    try:
        with ExitStack() as stack:
            stream: Any = stack.enter_context(source.open("rb")) if isinstance(source, Path) else source
            stack.callback((file := BufferedReader(stream)).detach)  # The caller's stream stays open.
            text = _open_text(BufferedReader(GzipFile(fileobj=file)) if file.peek()[:2] == b"\x1f\x8b" else file, place)
            while block := text.read(size) + (rest := text.readline(LONGEST_LINE)):
                while len(rest) == LONGEST_LINE and rest[-1] != "\n":
                    rest = text.readline(LONGEST_LINE)
                is_unicode = block.isascii() or not _NOT_UTF8.search(block)
                if not is_unicode and (line := _check_code_page(block, place, start)) and not warned:
                    log.warning("%s, line %d: read as Windows-1252. If it is not, save the file as UTF-8.", place, line)
                    warned = True
                yield block if is_unicode else block.translate(_WINDOWS_1252)
                start += block.count("\n", 0, -1) + 1
    except (EOFError, zlib.error, BadGzipFile) as error:
        raise InputError(f"{place} is a damaged or incomplete gzip file; copy or compress it again.") from error
    except OSError as error:
        raise InputError(f"{place} cannot be read: {error.strerror}. Check its path and permissions.") from error


def _open_text(file: "BufferedReader[Any]", place: str) -> TextIOWrapper:
    """Open bytes as UTF-8, UTF-16 or UTF-32. Raise InputError if they are not text."""
    encoding = detect_encoding(head := file.peek()[:1024])
    sample = head.decode(encoding, "ignore")
    is_binary = len(_BINARY.findall(sample)) > max(len(sample) / 20, 1)
    if is_binary or head.startswith(_OTHER_FORMATS) or encoding in ("utf-32-le", "utf-32-be"):  # UTF-32 needs its mark
        raise InputError(f"{place} is a spreadsheet, document, archive or other binary data; save it as text or CSV.")
    return TextIOWrapper(file, encoding, "surrogateescape" if encoding.startswith("utf-8") else "replace")


def _check_code_page(block: str, place: str, start: int) -> int | None:
    """Return the first line that is not UTF-8, comments aside. Raise InputError unless such lines are Windows-1252."""
    lines = {n: line for n, line in enumerate(block.split("\n"), start) if _NOT_UTF8_DATA.match(line)}
    sample = "\n".join([*lines.values(), ""]).encode(errors="surrogateescape")
    with suppress(ImportError):  # chardetng has no wheel for some platforms.
        from chardetng_py import detect

        # A few words do not tell other code pages apart, so none is read. A French domain favours Windows-1252.
        if lines and detect(sample, tld=b"fr") != "windows-1252":
            raise InputError(f"{place}, line {min(lines)}: this is not UTF-8 or Windows-1252. Save the file as UTF-8.")
    return min(lines, default=None)
