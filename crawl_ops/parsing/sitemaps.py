"""Sitemaps and their indexes (sitemaps.org), RSS and Atom. Namespaces are often wrong, so only local names count."""

import io
from collections.abc import Mapping
from html import unescape
from itertools import islice

from crawl_ops.parsing import charsets
from crawl_ops.parsing.dates import parse_date
from crawl_ops.parsing.links import Links
from crawl_ops.parsing.record import Parsed
from crawl_ops.parsing.source import Source
from crawl_ops.parsing.text import language_tag, tidy_field
from crawl_ops.parsing.xml import DAMAGE, XmlReader, attribute, local, readable
from crawl_ops.urls.normalise import normalise

_ENTRIES = frozenset({"url", "sitemap", "item", "entry"})
_DATES = ("lastmod", "updated", "modified", "pubdate", "date", "published", "issued", "publication_date")
_NESTED_FIELDS = ("publication_date", "title")  # of the news extension
_XML_BASE = "{http://www.w3.org/XML/1998/namespace}base"
_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_MAX_LINES = 1_000_000

_Alternates = dict[str, float | None]
"""The versions in other languages that a sitemap names, each with the latest date of the entries that do."""


def parse_sitemap(source: Source) -> Parsed:
    return _parse(source, "sitemap")


def parse_feed(source: Source) -> Parsed:
    return _parse(source, "feed")


def parse_text_sitemap(source: Source) -> Parsed:
    """One absolute URL a line."""
    encoding = charsets.text_encoding(source.body, source.charset)
    for line in islice(io.StringIO(charsets.decode(source.body, encoding), newline=None), _MAX_LINES):
        if source.links.full:
            break
        if line.lstrip()[:8].lower().startswith(("http://", "https://")):
            source.links.add(line.strip())
    return Parsed("sitemap", source.media_type, encoding)


def _parse(source: Source, kind: str) -> Parsed:
    encoding = charsets.xml_encoding(source.body, source.charset)
    parsed = Parsed(kind, source.media_type, encoding)
    reader = XmlReader(charsets.decode(source.body, encoding))
    about: dict[str, str] = {}
    entry: _Entry | None = None
    alternates: _Alternates = {}
    bases = [source.url]
    for tag, attributes, text in reader:
        name = local(tag).lower()
        if attributes is not None:
            base = attribute(attributes, _XML_BASE) if attributes else ""
            bases.append(normalise(base, bases[-1]) or bases[-1] if base else bases[-1])
            if name in _ENTRIES and (entry is None or (name == entry.name and "loc" in entry.fields)):
                if entry:  # its end tag is missing
                    entry.add_to(source.links, "")
                    entry = None
                if (name in ("url", "sitemap")) == (kind == "sitemap"):
                    entry = _Entry(name, len(bases), bases[-1] if bases[-1] != source.url else None, alternates)
            elif entry and name == "link" and len(bases) == entry.depth + 1:
                entry.read_link(attributes, bases[-1])
            elif entry and name == "guid":
                entry.guid_is_link = attributes.get("isPermaLink", "true").lower() != "false"
            elif len(bases) == 2 and _XML_LANG in attributes:
                about["language"] = attributes[_XML_LANG]
            continue
        depth = len(bases)
        if depth > 1:
            bases.pop()
        if entry is None:
            if depth <= 4 and text.strip():
                about.setdefault(name, text)
        elif depth <= entry.depth:
            entry.add_to(source.links, text)
            entry = None
            if source.links.full:
                break
        elif text.strip() and (depth == entry.depth + 1 or (name in _NESTED_FIELDS and "news" in tag)):
            entry.fields.setdefault(name, text)
    if entry and "loc" in entry.fields:
        entry.add_to(source.links, "")
    _add_alternates(alternates, source.links)
    if kind == "feed":
        parsed.title = tidy_field(readable(about.get("title", "")))
        parsed.description = tidy_field(readable(about.get("description") or about.get("subtitle", "")))
        parsed.language = language_tag(about.get("language"))
    reader.report(parsed)
    return parsed


def _add_alternates(alternates: _Alternates, links: Links) -> None:
    """Add those that have no entry, and so no date, of their own. They come last, so the link limit costs no entry."""
    for reference, modified in alternates.items():
        if links.full:
            return
        if links.resolve(reference) not in links.found:
            links.add(reference, modified=modified)


class _Entry:
    """A sitemap's url, an index's sitemap, an RSS item or an Atom entry, while it is read."""

    def __init__(self, name: str, depth: int, base: str | None, alternates: _Alternates) -> None:
        """`alternates` is the whole file's, and takes this entry's when it ends."""
        self.name, self.depth, self.base = name, depth, base
        self._alternates = alternates
        self._translations: list[str] = []
        self.fields: dict[str, str] = {}
        self.guid_is_link = True

    def read_link(self, attributes: Mapping[str, str], base: str) -> None:
        """Read a link. An Atom entry's first alternate is its page, and a sitemap's are its translations."""
        reference = attribute(attributes, "href")
        if not reference or DAMAGE in reference or attributes.get("rel", "alternate").lower() != "alternate":
            return
        if self.name != "url":
            self.fields.setdefault("href", normalise(reference, base) or "")
        elif "hreflang" in attributes and (target := normalise(reference, base)):
            self._translations.append(target)

    def add_to(self, links: Links, own_text: str) -> None:
        fields = self.fields
        modified = next(filter(None, (parse_date(fields[name]) for name in _DATES if name in fields)), None)
        for target in self._translations:
            self._alternates[target] = max(filter(None, (self._alternates.get(target), modified)), default=None)
        if self.name in ("url", "sitemap"):
            reference = fields.get("loc") or _if_absolute(own_text)  # some leave out <loc>
        else:
            guid = fields.get("guid") or fields.get("id", "")
            reference = fields.get("link") or fields.get("href") or _if_absolute(guid)
            reference = reference or (guid if self.guid_is_link and guid.startswith("/") else "")
        if not reference or DAMAGE in reference:
            return
        if self.base:
            reference = normalise(reference, self.base) or ""
        title = unescape(readable(fields["title"])) if "title" in fields else ""
        links.add(reference.strip(), title, False, self.name == "sitemap", modified)


def _if_absolute(text: str) -> str:
    return text if text.lstrip().startswith(("http://", "https://")) else ""
