"""Word, Excel and PowerPoint files in the binary formats of Office 97 to 2003: doc, xls and ppt."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from crawl_ops.parsing import office, sniff
from crawl_ops.parsing.blocks import block_text
from crawl_ops.parsing.compound_files import DAMAGED, ENCRYPTED, CompoundFile
from crawl_ops.parsing.links import Links
from crawl_ops.parsing.record import Parsed, Unparsed
from crawl_ops.parsing.source import Source

# The header of a TargetAtom ([MS-PPT]), with its length, where a URL in UTF-16 follows.
_SLIDE_LINK = re.compile(rb"\x10\x00\xba\x0f(..)\x00\x00(?=h\x00t\x00t\x00p\x00)", re.DOTALL)
_MAX_LINK_BYTES = 8192


def parse_binary_office(source: Source) -> Parsed:
    container, parsed = CompoundFile(source.body), Parsed("page", source.media_type)
    if container.has("EncryptedPackage"):
        raise ValueError(ENCRYPTED)
    if source.media_type == sniff.DOC:
        pieces = block_text(source.body, "doc", source.links)
    elif source.media_type == sniff.PPT:
        pieces = block_text(source.body, "ppt", source.links)
        _add_slide_links(container.read("PowerPoint Document"), source.links)
    elif source.media_type == sniff.XLS:
        pieces = _cells(container.read("Workbook" if container.has("Workbook") else "Book"), parsed, source.links)
    else:
        return Unparsed(content_type=source.media_type, note=f"not parsed: no parser for {source.media_type}")
    office.fill_text(parsed, pieces, source.markdown)
    container.read_properties(parsed)
    return parsed


def _add_slide_links(stream: bytes, links: Links) -> None:
    """Add the targets of a presentation's hyperlinks, of which anydoc gives only the text."""
    for found in _SLIDE_LINK.finditer(stream):
        if not links.full and (size := int.from_bytes(found[1], "little")) <= _MAX_LINK_BYTES:
            links.add(stream[found.end() : found.end() + size].decode("utf-16-le", "replace"))


def _cells(stream: bytes, parsed: Parsed, links: Links) -> Iterator[str]:
    """Yield each sheet's name and values, and add its hyperlinks.

    anydoc would copy a shared string into every cell that uses it, so that a small file could take gigabytes.
    """
    import xlrd

    cells = 0
    try:
        book = xlrd.open_workbook(file_contents=stream, logfile=io.StringIO(), on_demand=True, ragged_rows=True)
        for number in range(book.nsheets):
            sheet = book.sheet_by_index(number)
            yield f"\n{sheet.name}\n"
            for link in sheet.hyperlink_list:
                if link.type == "url" and not links.full:
                    links.add(link.url_or_path)
            for row in sheet.get_rows():
                cells += len(row) or 1
                if cells > office.MAX_CELLS:
                    parsed.add_note("it has too many cells to be read to the end")
                    return
                yield from (_cell_text(cell, book.datemode) + " " for cell in row if cell.value != "")
                yield office.ROW_END
            book.unload_sheet(number)
    except MemoryError:
        raise
    except Exception as error:  # xlrd raises many kinds, and tells encryption apart only by its words
        if not cells:
            raise ValueError(ENCRYPTED if "encrypted" in str(error) else DAMAGED) from error
        parsed.add_note("a sheet is damaged; those before it were read")


def _cell_text(cell: Any, date_mode: int) -> str:
    import xlrd

    if cell.ctype == xlrd.XL_CELL_DATE:
        with suppress(OverflowError, ValueError):
            moment = xlrd.xldate_as_datetime(cell.value, date_mode)
            return office.cell_text(moment.time() if 0 <= cell.value < 1 else moment)
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return str(bool(cell.value))
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return str(xlrd.error_text_from_code.get(cell.value, ""))
    return f"{cell.value:.15g}" if isinstance(cell.value, float) else str(cell.value)  # Excel's own precision
