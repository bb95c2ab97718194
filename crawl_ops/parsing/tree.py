"""From the bytes of a page to the tree that a browser would build."""

import re

import turbohtml
from turbohtml import Document, Element

from crawl_ops.parsing import charsets
from crawl_ops.parsing.nesting import flatten

_EMPTY_ELEMENT = re.compile(rb"<(script|title|style|textarea|iframe|a)(\s[^<>]*)?/>")


def build_tree(body: bytes, encoding: str, *, is_xhtml: bool = False) -> tuple[Document, bool]:
    """Return a page's tree, and whether runaway markup was flattened for it."""
    html = body if encoding == "utf-8" else charsets.decode(body, encoding).encode()
    if is_xhtml:  # There `<script/>` is complete; read as HTML it would swallow the page.
        html = _EMPTY_ELEMENT.sub(rb"<\1\2></\1>", html)
    flat = flatten(html)
    document = turbohtml.parse(flat or html, encoding="utf-8", positions=False, allow_declarative_shadow_roots=False)
    return document, flat is not None


def tree_of(body: bytes) -> Document:
    """Return the tree of a page that is not being stored, such as a login form."""
    return build_tree(body, charsets.html_encoding(body, None))[0]


def body_of(document: Document) -> Element:
    """Return the `<body>`, or an empty one for a page of frames."""
    return document.find("body") or Element("body")
