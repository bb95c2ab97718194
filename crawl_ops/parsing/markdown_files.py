"""Markdown files, such as a README or an llms.txt: their text as it is, and their links as CommonMark reads them."""

import re
from typing import Any

import pyromark

from crawl_ops.parsing.documents import add_written_urls, read_text
from crawl_ops.parsing.links import Links
from crawl_ops.parsing.record import Parsed
from crawl_ops.parsing.source import Source
from crawl_ops.parsing.text import MAX_TEXT

# Without the extension, a footnote of one word would be read as the target of a link.
_OPTIONS = pyromark.Options.ENABLE_TABLES | pyromark.Options.ENABLE_FOOTNOTES
_EMPHASIS = {"Emphasis": 1, "Strong": 2}
_TAG = re.compile(r"<[^<>]*+>")
_HREF = re.compile(r"""\shref=["']?([^\s"'<>]++)""", re.IGNORECASE)
_HTML_CODE = re.compile(r"\s*+<(?:pre|script|style|!--)", re.IGNORECASE)


def parse_markdown(source: Source) -> Parsed:
    parsed = read_text(source)
    text = parsed.text or ""
    if len(text) > MAX_TEXT:
        text = text[: text.rfind("\n", 0, MAX_TEXT) + 1]
        parsed.add_note(f"only the links in the first {MAX_TEXT:,} characters were read")
    _LinkReader(text, source.links).read()
    return parsed


class _LinkReader:
    """Adds a text's links, and then the URLs that are spelled out in its prose. Images and code give none."""

    def __init__(self, text: str, links: Links) -> None:
        self._text, self._bytes, self._links = text, text.encode(), links
        self._prose = ["\n"]
        self._anchor: list[str] | None = None
        self._target = ""
        self._html: list[str] = []
        self._marks: list[str] = []
        self._in_code, self._images = False, 0

    def read(self) -> None:
        event: Any
        for event, place in pyromark.events_with_range(self._text, options=_OPTIONS):
            kind, value = _split(event)
            if kind == "Start":
                self._start(*_split(value), place["start"])
            elif kind == "End":
                self._end(_split(value)[0])
            elif kind == "Html":
                self._html.append(value)
            elif kind == "InlineHtml":
                self._add_html(value)
            elif self._anchor is not None:
                self._anchor.append(value if kind in ("Text", "Code") else " ")
            elif not (self._in_code or self._images):
                self._prose.append(value if kind == "Text" else "\n")
            if self._links.full:
                return
        add_written_urls("".join(self._prose), self._links)

    def _start(self, name: str, details: Any, offset: int) -> None:
        if name in _EMPHASIS:
            # Within a word the marks are kept, since it may be a URL such as that of __init__.py.
            in_word = self._prose[-1].endswith(("/", "-", ".", "="))
            self._marks.append(chr(self._bytes[offset]) * _EMPHASIS[name] if in_word else "")
            self._prose.append(self._marks[-1])
        elif name == "Link" and not self._images:
            self._anchor, self._target = [], "" if details["link_type"] == "Email" else details["dest_url"]
        elif name == "Image":
            self._images += 1
        elif name == "CodeBlock":
            self._in_code = True
        if name not in _EMPHASIS and self._prose[-1] != "\n":
            self._prose.append("\n")

    def _end(self, name: str) -> None:
        if name in _EMPHASIS:
            self._prose.append(self._marks.pop() or "\n")
        elif name == "Link" and not self._images and self._anchor is not None:
            if self._target:
                self._links.add(self._target, "".join(self._anchor))
            self._anchor = None
        elif name == "Image":
            self._images -= 1
        elif name == "CodeBlock":
            self._in_code = False
        elif name == "HtmlBlock":
            self._add_html("".join(self._html))
            self._html.clear()

    def _add_html(self, html: str) -> None:
        if _HTML_CODE.match(html):
            return
        for found in _HREF.finditer(html):
            if not self._links.full:
                self._links.add(found[1].replace("&amp;", "&"))
        self._prose.append("\n" + _TAG.sub(" ", html).replace("&amp;", "&"))


def _split(item: Any) -> tuple[str, Any]:
    """Return the name and the details of an event or a tag, which pyromark gives as a name alone if it has none."""
    return (item, None) if isinstance(item, str) else next(iter(item.items()))
