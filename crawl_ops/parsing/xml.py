"""XML as a stream of events: no tree, no entities, no network, and tolerant of the usual mistakes."""

import re
from collections.abc import Iterator, Mapping
from html import unescape

from lxml import etree

from crawl_ops.parsing import charsets
from crawl_ops.parsing.record import Parsed
from crawl_ops.parsing.source import Source
from crawl_ops.parsing.text import tidy_field, tidy_lines

MAX_ELEMENTS = 2_000_000
DAMAGE = "\ufdd0"
"""A noncharacter that stands where an undefined entity or a forbidden character was."""
_CHUNK = 64 * 1024
_DECLARATION = re.compile(r"<\?xml[^>]*>")
# Comments and CDATA, which are left alone; a `<` that starts no tag; any `&` but XML's own five.
_SUSPECT = re.compile(
    r"<(?:!\[CDATA\[.*?(?:\]\]>|\Z)|!--.*?(?:-->|\Z)|(?!!|[^<>]*+>))"
    r"|&(?!(?:amp|lt|gt|quot|apos);)(?:(#?[\w.-]{1,40});)?",
    re.DOTALL,
)
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_DAMAGED_ENTITY = re.compile(DAMAGE + r"(#?[\w.-]{1,40};)?")
_URL = re.compile(r"https?://\S+")

Event = tuple[str, Mapping[str, str] | None, str]
"""`(name, attributes, text)`: a start tag, or an end tag if there are no attributes, and the text before it."""


class XmlReader:
    """Iterates over the tags of a document. Names keep their `{namespace}`; see `local`."""

    _options: Mapping[str, object] = {"encoding": "utf-8", "recover": True}

    def __init__(self, text: str) -> None:
        self.invalid = False
        self.cut = False
        self._events: list[Event] = []
        self._text: list[str] = []
        # libxml2 recovers from a bad entity by dropping it, which would leave a URL that was never written.
        text = text[max(text.find("<"), 0) : text.rfind(">") + 1]
        if declaration := _DECLARATION.match(text):
            text = text[declaration.end() :]
        text, forbidden = _FORBIDDEN.subn(DAMAGE, _SUSPECT.sub(self._repair, text))
        self._source = text.encode()
        self.invalid |= forbidden > 0

    def __iter__(self) -> Iterator[Event]:
        parser = etree.XMLParser(target=self, resolve_entities=False, load_dtd=False, no_network=True, **self._options)
        count = 0
        for start in range(0, len(self._source), _CHUNK):
            try:
                parser.feed(self._source[start : start + _CHUNK])
                if start + _CHUNK >= len(self._source):
                    parser.close()
            except (etree.XMLSyntaxError, UnicodeDecodeError):
                self.invalid = True
                yield from self._events
                return
            events, self._events = self._events, []
            yield from events
            count += len(events)
            if count > 2 * MAX_ELEMENTS:
                self.cut = True
                return
        self.invalid |= bool(parser.feed_error_log.filter_from_fatals())

    def report(self, parsed: Parsed) -> None:
        if self.invalid:
            parsed.add_note("the XML is not well-formed; what could be read was kept")
        if self.cut:
            parsed.add_note(f"only the first {MAX_ELEMENTS:,} elements were read")

    def _repair(self, found: re.Match[str]) -> str:
        if found[0].startswith("<!"):
            return found[0]
        if found[1] and found[1].startswith("#"):
            character = unescape(found[0])
            if len(character) == 1 and character != "\ufffd" and not _FORBIDDEN.match(character):
                return f"&#{ord(character)};"
        self.invalid = True
        if found[0] == "<":
            return f"{DAMAGE}lt;"
        return f"{DAMAGE}{found[1]};" if found[1] else "&amp;"

    # lxml's parser target.

    def start(self, name: str, attributes: Mapping[str, str]) -> None:
        self._events.append((name, attributes, "".join(self._text)))
        self._text.clear()

    def end(self, name: str) -> None:
        self._events.append((name, None, "".join(self._text)))
        self._text.clear()

    def data(self, text: str) -> None:
        self._text.append(text)

    def close(self) -> None:
        pass


class StrictXmlReader(XmlReader):
    """Reads XML that a program wrote. The parser decodes the bytes itself, and stops at the first mistake."""

    _options: Mapping[str, object] = {}

    def __init__(self, data: bytes) -> None:
        super().__init__("")
        self._source = data

    def doctype(self, *_: object) -> None:
        """Refuse a DTD, whose entities the parser would expand."""
        raise ValueError("its XML has a DTD")


def local(name: str) -> str:
    """An element's name without its namespace or prefix."""
    return name.rpartition("}")[2].rpartition(":")[2]


def attribute(attributes: Mapping[str, str], name: str) -> str:
    # With entities off, libxml2 hands a parser target the ampersands of an attribute still escaped.
    return attributes.get(name, "").replace("&#38;", "&")


def readable(text: str) -> str:
    """Text for people, in which an HTML entity is read as what it was meant to be."""
    return _DAMAGED_ENTITY.sub(lambda found: unescape(f"&{found[1]}") if found[1] else " ", text)


def parse_xml(source: Source) -> Parsed:
    """Any XML that is not a sitemap or feed: its text, its first title, and the URLs that it holds."""
    encoding = charsets.xml_encoding(source.body, source.charset)
    parsed = Parsed("page", source.media_type, encoding)
    reader = XmlReader(charsets.decode(source.body, encoding))
    pieces = []
    for name, attributes, text in reader:
        if text and not text.isspace():
            pieces.append(text)
            if attributes is None and parsed.title is None and local(name).lower() == "title":
                parsed.title = tidy_field(readable(text))
        references = [attribute(attributes, key) for key in attributes if local(key) == "href"] if attributes else []
        if _URL.fullmatch(text.strip()):
            references.append(text)
        for reference in references:
            if DAMAGE not in reference and not source.links.full:
                source.links.add(reference)
    parsed.text = tidy_lines(readable("\n".join(piece.replace("\n", " ") for piece in pieces)))
    reader.report(parsed)
    return parsed
