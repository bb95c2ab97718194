"""Compound (OLE) files, opened so that no size which they claim can exceed their own."""

import io
import struct
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import olefile

from crawl_ops.parsing.dates import within_range
from crawl_ops.parsing.record import Parsed
from crawl_ops.parsing.text import tidy_field

# In the header ([MS-CFB]): the size of a sector as a power of two, and the sectors of the two allocation tables.
_HEADER = struct.Struct("<30xH12xI16xI")
# The stream of properties, and their ids ([MS-OLEPS]).
_SUMMARY = "\x05SummaryInformation"
_CODE_PAGE, _TITLE, _SUBJECT, _COMMENTS, _CREATED = 1, 2, 3, 6, 12
_CODECS = {65001: "utf-8", 10000: "mac-roman"}
DAMAGED = "the file is damaged or cut short"
ENCRYPTED = "the file is encrypted"


class CompoundFile:
    """Raises ValueError if the file is damaged. olefile would follow a loop of sectors for as long as a size says."""

    def __init__(self, body: bytes) -> None:
        self._size = len(body)
        try:
            shift, *tables = _HEADER.unpack_from(body)
            if shift not in (9, 12) or max(tables) << shift > len(body):
                raise ValueError("its tables are larger than the file")
            self._ole = olefile.OleFileIO(io.BytesIO(body))
        except Exception as error:  # olefile raises many kinds
            raise ValueError(DAMAGED) from error

    def has(self, stream: str) -> bool:
        return bool(self._ole.get_type(stream) == olefile.STGTY_STREAM)

    def read(self, stream: str) -> bytes:
        self._check(stream)
        return bytes(self._ole.openstream(stream).read())

    def read_properties(self, parsed: Parsed) -> None:
        """Fill in the title, description and date. Missing or damaged properties do not cost the text."""
        with suppress(ValueError, OSError, LookupError, TypeError, struct.error):
            self._check(_SUMMARY)
            values = self._ole.getproperties(_SUMMARY, convert_time=True)
            if isinstance(created := values.get(_CREATED), datetime):
                parsed.published = within_range(created.replace(tzinfo=UTC).timestamp())
            code_page = (values.get(_CODE_PAGE) or 1252) & 0xFFFF  # stored with a sign
            codec = _CODECS.get(code_page, f"cp{code_page}")
            parsed.title = _field(values.get(_TITLE), codec)
            parsed.description = _field(values.get(_COMMENTS), codec) or _field(values.get(_SUBJECT), codec)

    def _check(self, stream: str) -> None:
        # Short streams lie within the root's.
        if not self.has(stream) or max(self._ole.get_size(stream), self._ole.root.size) > self._size:
            raise ValueError(DAMAGED)


def _field(value: Any, codec: str) -> str | None:
    if isinstance(value, bytes):
        value = value.decode(codec, "replace")
    return tidy_field(value) if isinstance(value, str) else None
