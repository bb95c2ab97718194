"""Word, Excel, PowerPoint and OpenDocument files: zip archives of XML, read within one budget of unpacked bytes."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from datetime import datetime, time

from crawl_ops.parsing import charsets
from crawl_ops.parsing.compound_files import ENCRYPTED, CompoundFile
from crawl_ops.parsing.dates import parse_date
from crawl_ops.parsing.links import Links
from crawl_ops.parsing.record import Parsed
from crawl_ops.parsing.sniff import OLE_MAGIC, XLSX, office_type
from crawl_ops.parsing.source import Source
from crawl_ops.parsing.text import MAX_TEXT, language_tag, tidy_field, tidy_lines
from crawl_ops.parsing.xml import StrictXmlReader, attribute, local

MAX_UNPACKED = 64 * 1024 * 1024
MAX_CELLS = 2_000_000
_MAX_EMBEDDING = 4
# In reading order: the body, then what surrounds it.
_TEXT_PARTS = re.compile(
    r"(word/document\d*|ppt/slides/slide\d+|content)\.xml"
    r"|(?:word/(?:footnotes|endnotes|header\d*|footer\d*)|ppt/notesSlides/notesSlide\d+)\.xml"
)
_EMBEDDED = re.compile(r".*\.(?:docx|xlsx|pptx|zip|txt)|(?>.*?/embeddings/).*\.bin")
ROW_END = "\x1e"
_LINE_ENDS = frozenset({"p", "h", "br", "cr", "line-break"})
_SPACES = frozenset({"tab", "s"})
_XLINK = "{http://www.w3.org/1999/xlink}href"


def parse_office(source: Source) -> Parsed:
    if source.body.startswith(OLE_MAGIC) and CompoundFile(source.body).has("EncryptedPackage"):
        raise ValueError(ENCRYPTED)
    parsed = Parsed("page", source.media_type)
    fill_text(parsed, _Reader(parsed, source.links).text(source.body, 0), source.markdown)
    return parsed


def fill_text(parsed: Parsed, document: Iterable[str], markdown: bool) -> None:
    """Set a record's text, and its Markdown if that is wanted, from the pieces of a document, up to `MAX_TEXT`."""
    pieces, size = [], 0
    for piece in document:
        pieces.append(piece)
        size += len(piece)
        if size > MAX_TEXT:
            parsed.add_note(f"only the first {MAX_TEXT:,} characters were read")
            break
    text = "".join(pieces)[:MAX_TEXT]
    # A phrase may run on from one row of a sheet to the next, so only Markdown keeps the rows apart.
    parsed.text = tidy_lines(text.replace(ROW_END, " "))
    if markdown:
        parsed.markdown = tidy_lines(text.replace(ROW_END, "\n")).replace("\n", "\n\n")


class _Reader:
    def __init__(self, parsed: Parsed, links: Links) -> None:
        self._parsed, self._links = parsed, links
        self._budget = MAX_UNPACKED

    def text(self, body: bytes, depth: int) -> Iterator[str]:
        with zipfile.ZipFile(io.BytesIO(body)) as archive:
            members = sorted(archive.infolist(), key=lambda member: (len(member.filename), member.filename))
            if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
                raise ValueError("it uses a compression that office documents do not")  # and zipfile cannot bound
            for member in members:
                if depth == 0 and member.filename in ("docProps/core.xml", "meta.xml"):
                    self._read_properties(self._unpack(archive, member))
                elif member.filename.endswith(".rels"):
                    self._read_relationships(self._unpack(archive, member))
            if office_type(body) == XLSX:
                yield from self._cells(archive)
            parts = [(not found[1], member) for member in members if (found := _TEXT_PARTS.fullmatch(member.filename))]
            for _, member in sorted(parts, key=lambda part: part[0]):
                yield self._paragraphs(self._unpack(archive, member), member.filename == "content.xml")
            for member in members:
                if depth < _MAX_EMBEDDING and _EMBEDDED.fullmatch(member.filename):
                    yield from self._embedded(self._unpack(archive, member), member.filename, depth + 1)

    def _embedded(self, body: bytes, name: str, depth: int) -> Iterator[str]:
        if name.endswith(".txt"):
            yield charsets.decode(body, charsets.text_encoding(body, None)) + "\n"
            return
        try:
            package = _unwrap(body) if name.endswith(".bin") else body
            if zipfile.is_zipfile(io.BytesIO(package)):
                yield from self.text(package, depth)
        except Exception as error:
            cause = "needs more than parse.memory" if isinstance(error, MemoryError) else "could not be read"
            self._note(f"an embedded file {cause}")

    def _unpack(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
        with archive.open(member) as stream:
            data = stream.read(self._budget)
        self._budget -= len(data)
        if len(data) < member.file_size:
            self._note(f"only the first {MAX_UNPACKED >> 20} MiB were unpacked")
        return data

    def _note(self, note: str) -> None:
        if note not in (self._parsed.note or ""):
            self._parsed.add_note(note)

    def _read_properties(self, part: bytes) -> None:
        values = {local(name): text for name, attributes, text in StrictXmlReader(part) if attributes is None}
        self._parsed.title = tidy_field(values.get("title"))
        self._parsed.description = tidy_field(values.get("description") or values.get("subject"))
        self._parsed.language = language_tag(values.get("language"))
        self._parsed.published = parse_date(values.get("created") or values.get("creation-date"))

    def _read_relationships(self, part: bytes) -> None:
        for _, attributes, _ in StrictXmlReader(part):
            if attributes and attributes.get("Type", "").endswith("/hyperlink") and not self._links.full:
                self._links.add(attribute(attributes, "Target"))

    def _paragraphs(self, part: bytes, open_document: bool) -> str:
        reader, pieces = StrictXmlReader(part), []
        fallbacks = 0  # a text box is written twice, once for old programs
        for tag, attributes, text in reader:
            name = local(tag)
            if name == "Fallback":
                fallbacks += -1 if attributes is None else 1
            if fallbacks:
                continue
            if open_document or (name == "t" and attributes is None):
                pieces.append(text)
            if name in _LINE_ENDS:
                pieces.append("\n")
            elif name in _SPACES:
                pieces.append(" ")
            elif name == "noBreakHyphen" and attributes is None:
                pieces.append("-")
            elif name == "a" and attributes and _XLINK in attributes and not self._links.full:
                self._links.add(attribute(attributes, _XLINK))
        if reader.cut or (reader.invalid and self._budget):
            self._note("it has too many elements to be read to the end" if reader.cut else "its XML breaks off")
        return "".join(pieces)

    def _cells(self, archive: zipfile.ZipFile) -> Iterator[str]:
        import openpyxl

        # openpyxl trusts sizes and expands entities, so it gets a copy made within the budget and without a DTD.
        copy = io.BytesIO()
        with zipfile.ZipFile(copy, "w") as bounded:
            for member in {member.filename: member for member in archive.infolist()}.values():
                if member.filename.endswith((".xml", ".rels")):
                    data = self._unpack(archive, member)
                    if len(data) < member.file_size or b"<!ENTITY" in data.replace(b"\0", b""):
                        raise ValueError(f"it unpacks to more than {MAX_UNPACKED >> 20} MiB or declares entities")
                    bounded.writestr(member.filename, data)
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(copy, read_only=True, data_only=True, keep_links=False)
            lines, cells, size = [], 0, 0
            for sheet in book.worksheets:
                sheet.reset_dimensions()
                lines.append(f"\n{sheet.title}\n")
                for row in sheet.iter_rows(values_only=True):
                    values = [cell_text(value) for value in row if value is not None]
                    cells += len(row) or 1
                    size += sum(map(len, values))
                    if cells > MAX_CELLS or size > MAX_TEXT:
                        self._note("it has too many cells to be read to the end")
                        break
                    if values:
                        lines.append(" ".join(values) + ROW_END)
        yield "".join(lines) + "\n"


def _unwrap(container: bytes) -> bytes:
    """The file that an OLE object holds, with a short header that zipfile skips."""
    ole = CompoundFile(container)
    name = next(filter(ole.has, ("Package", "\x01Ole10Native")), None)
    return ole.read(name) if name else b""


def cell_text(value: object) -> str:
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value)
