"""PDF and plain text."""

import ctypes
import re
from typing import Any

from crawl_ops.parsing import charsets
from crawl_ops.parsing.dates import parse_date
from crawl_ops.parsing.links import Links
from crawl_ops.parsing.record import Parsed
from crawl_ops.parsing.source import Source
from crawl_ops.parsing.text import MAX_TEXT, tidy_field, tidy_lines

MAX_PDF_PAGES = 2000
_URL = re.compile(r"""https?://[^\s<>"'`|\\^{}\x00-\x1f]+""")
_PDF_DATE = re.compile(r"(?:D:)?(\d{8})(\d{6})?(?:([+-]\d\d)'?(\d\d))?")
# PDFium writes these for a hyphen at the end of a line, and joins the lines.
_BREAKS = "\ufffe\x02"
_BROKEN = re.compile(rf"(?<!\w)(\w++)[{_BREAKS}](?=(\w++))")
_HYPHENATED = re.compile(r"(?<!\w)(\w++)[-\u2010\u2011](?=(\w++))")


def parse_text(source: Source) -> Parsed:
    parsed = read_text(source)
    add_written_urls(parsed.text or "", source.links)
    return parsed


def read_text(source: Source) -> Parsed:
    """Return the record of a text file, with its first line as the title, and add no links."""
    encoding = charsets.text_encoding(source.body, source.charset)
    text = charsets.decode(source.body, encoding).replace("\r\n", "\n").replace("\r", "\n").replace("\0", "").strip()
    first_line = text[:1000].partition("\n")[0].strip("#=* \t")
    title = tidy_field(first_line) if len(first_line) <= 200 else None
    return Parsed("page", source.media_type, encoding, title, text)


def add_written_urls(text: str, links: Links) -> None:
    """Add the URLs that are spelled out in text, without the punctuation of the sentence around them."""
    for found in _URL.finditer(text):
        if links.full:
            return
        url = found[0].partition("](")[0].rstrip(".,;:!?*")
        if url.count(")") > url.count("(") or url.count("]") > url.count("["):
            url = url.rstrip(")].,;:!?*")
        links.add(url)


def parse_pdf(source: Source) -> Parsed:
    import pypdfium2

    parsed = Parsed("page", source.media_type)
    pages, size, unreadable = [], 0, 0
    with pypdfium2.PdfDocument(source.body) as document:
        parsed.title = tidy_field(_pdf_metadata(document, "Title"))
        parsed.description = tidy_field(_pdf_metadata(document, "Subject"))
        if date := _PDF_DATE.match(_pdf_metadata(document, "CreationDate")):
            parsed.published = parse_date(f"{date[1]}T{date[2] or '000000'}{date[3] or ''}{date[4] or ''}")
        for number in range(len(document)):
            if number == MAX_PDF_PAGES or size > MAX_TEXT:
                parsed.add_note(f"only the first {number:,} of {len(document):,} pages were read")
                break
            try:
                page = document[number]
                pages.append(page.get_textpage().get_text_range())
            except pypdfium2.PdfiumError:
                unreadable += 1
                continue
            size += len(pages[-1])
            _add_pdf_links(document, page, source.links)
            page.close()
    parsed.text = tidy_lines(_join_broken_words("\n".join(pages)))
    if unreadable:
        parsed.add_note(f"{unreadable:,} damaged pages were skipped")
    elif not parsed.text:
        parsed.add_note("the PDF holds no text; it may be a scan")
    return parsed


def _join_broken_words(text: str) -> str:
    """Join the words that a line's end breaks, with a hyphen if the text spells them so elsewhere."""
    if not any(mark in text for mark in _BREAKS):
        return text
    hyphenated = {(found[1].casefold(), found[2].casefold()) for found in _HYPHENATED.finditer(text)}

    def first_half(found: re.Match[str]) -> str:
        return f"{found[1]}-" if (found[1].casefold(), found[2].casefold()) in hyphenated else found[1]

    return re.sub(f"[{_BREAKS}]", "", _BROKEN.sub(first_half, text))


def _pdf_metadata(document: Any, key: str) -> str:
    try:
        return str(document.get_metadata_value(key))
    except UnicodeError:
        return ""


def _add_pdf_links(document: Any, page: Any, links: Links) -> None:
    from pypdfium2 import raw

    position, link = ctypes.c_int(0), raw.FPDF_LINK()
    while not links.full and raw.FPDFLink_Enumerate(page, ctypes.byref(position), ctypes.byref(link)):
        action = raw.FPDFLink_GetAction(link)
        if action and raw.FPDFAction_GetType(action) == raw.PDFACTION_URI:
            size = raw.FPDFAction_GetURIPath(document, action, None, 0)
            buffer = ctypes.create_string_buffer(size)
            raw.FPDFAction_GetURIPath(document, action, buffer, size)
            links.add(buffer.value.decode(errors="replace"))
