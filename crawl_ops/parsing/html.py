"""Text, links and metadata of an HTML page, in one walk over lexbor's tree."""

import re
from collections.abc import Callable

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode, SelectolaxError

from crawl_ops.parsing import charsets
from crawl_ops.parsing.head import read_head, relations
from crawl_ops.parsing.links import Links, tidy_anchor
from crawl_ops.parsing.nesting import flatten
from crawl_ops.parsing.record import Parsed
from crawl_ops.parsing.source import Source
from crawl_ops.parsing.substance import substance
from crawl_ops.parsing.text import tidy_lines

_OPTIONS = int(LexborDocumentOptions.WO_EVENTS)
# Tree building removes NUL from text, so it can mark the line breaks that survive collapsing white space.
_BREAK = b"\0"

_BLOCK, _ANCHOR, _CELL, _LINE, _PRE, _HEAD, _UNSEEN, _BOX, _DRAWING = range(1, 10)
_TAGS = {
    _BLOCK: "address article aside blockquote caption center dd details dialog dir div dl dt fieldset figcaption figure"
    " footer form h1 h2 h3 h4 h5 h6 header hgroup legend li main menu nav noscript ol optgroup option p search section"
    " summary table ul",
    _ANCHOR: "a",
    _CELL: "td th img input",
    _LINE: "br hr tr",
    _PRE: "pre listing plaintext xmp textarea",
    _HEAD: "area base frame iframe link meta script time title",
    _UNSEEN: "style noembed noframes datalist rp desc",
    _BOX: "button select rt",
    _DRAWING: "svg",
}


def _roles_by_tag_id() -> dict[int, int]:
    document = LexborHTMLParser("")
    return {document.create_node(tag).tag_id: role for role, tags in _TAGS.items() for tag in tags.split()}


def _for_bytes(method: Callable[[LexborNode, bytes], None]) -> Callable[[LexborNode, bytes], None]:
    """Cython's own variant of a method for bytes. Choosing it on every call costs 8% of a parse."""
    variants: dict[str, Callable[[LexborNode, bytes], None]] = getattr(method, "__signatures__", {})
    return variants.get("bytes", method)


_ROLES = _roles_by_tag_id()
_insert_before, _insert_after = _for_bytes(LexborNode.insert_before), _for_bytes(LexborNode.insert_after)


def parse_html(source: Source) -> Parsed:
    encoding = charsets.html_encoding(source.body, source.charset)
    parsed = Parsed("page", source.media_type, encoding)
    if encoding == "utf-8":
        html = source.body.removeprefix(b"\xef\xbb\xbf")
    else:
        html = charsets.decode(source.body, encoding).encode()
        if codec := charsets.query_codec(encoding):
            source.links.set_query_encoding(codec)
    if source.media_type != "text/html":
        html = _close_empty_elements(html)
    if (flat := flatten(html)) is not None:
        html = flat
        parsed.add_note("markup nested too deep was flattened")
    try:
        tree = LexborHTMLParser(html, options=_OPTIONS)
    except SelectolaxError as error:  # Any bytes are HTML, so only an allocation can fail.
        raise MemoryError from error
    root = tree.root
    assert root is not None

    anchors, head, preformatted, unseen = _mark_breaks(root)
    unseen += read_head(root, head, source, parsed)
    for node in unseen:
        node.decompose(False)
    _add_anchors(anchors, source.links)
    for node in reversed(preformatted):
        node.replace_with("\0" + node.text_lexbor().replace("\n", "\0") + "\0")
    body = tree.body
    parsed.text = tidy_lines(body.text_lexbor(), "\0") if body else ""
    if source.markdown:
        _add_markdown(html, source.links.base, parsed)
    if source.noise is not None:
        parsed.substance = substance(html, source.noise)
    return parsed


def _add_markdown(html: bytes, base: str, parsed: Parsed) -> None:
    from crawl_ops.parsing.markdown import main_content

    try:
        parsed.markdown = main_content(html, base)
    except MemoryError:
        parsed.add_note("its Markdown needs more than parse.memory")
    except BaseException as error:
        # A panic in a Rust library arrives as a BaseException of a class that cannot be imported.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        parsed.add_note(f"the main content could not be made into Markdown ({type(error).__name__})")


def _close_empty_elements(xhtml: bytes) -> bytes:
    """In XHTML `<script/>` is complete; read as HTML it would swallow the page."""
    return re.sub(rb"<(script|title|style|textarea|iframe|a)(\s[^<>]*)?/>", rb"<\1\2></\1>", xhtml)


def _mark_breaks(root: LexborNode) -> tuple[list[LexborNode], list[LexborNode], list[LexborNode], list[LexborNode]]:
    """Put separators around what a browser sets apart, and pick out the elements that need a closer look."""
    anchors, head, preformatted, unseen = [], [], [], []
    roles = _ROLES
    for node in root.traverse():
        if (tag_id := node.tag_id) not in roles:
            continue
        role = roles[tag_id]
        if role == _BLOCK:
            _insert_before(node, _BREAK)
            _insert_after(node, _BREAK)
        elif role == _ANCHOR:
            anchors.append(node)
        elif role == _CELL:
            _insert_before(node, b" ")
        elif role == _LINE:
            _insert_before(node, _BREAK)
        elif role == _HEAD:
            head.append(node)
        elif role == _PRE:
            preformatted.append(node)
        elif role == _UNSEEN:
            unseen.append(node)
        else:
            # SVG's labels cannot have a role: lexbor has no fixed id for `text`.
            for box in node.css("text") if role == _DRAWING else (node,):
                _insert_before(box, b" ")
                _insert_after(box, b" ")
    return anchors, head, preformatted, unseen


def _add_anchors(anchors: list[LexborNode], links: Links) -> None:
    """`Links.add`, unrolled: most references are repeats, and those need neither resolving nor their text."""
    found, known = links.found, links.known
    # References whose link another anchor cannot improve. A bare fragment leads to the page itself.
    settled = {""} if links.base == links.url else set()
    for node in anchors:
        attributes = node.attrs
        reference = attributes.sget("href").partition("#")[0]
        if reference in settled or not (reference or "href" in attributes):
            continue
        target = known.get(reference)
        if target is None:
            target = links.resolve(reference)
            if links.full:
                return
        earlier = found.get(target)
        if not target or (earlier and earlier[1] and not earlier[2]):
            settled.add(reference)
            continue
        rel = attributes.sget("rel")
        nofollow = "nofollow" in relations(rel) if rel else False
        anchor = tidy_anchor(node.text_lexbor()) or _image_text(node)
        if earlier:
            found[target] = (target, earlier[1] or anchor, earlier[2] and nofollow, earlier[3], None)
        else:
            found[target] = (target, anchor, nofollow, False, None)
            if anchor and not nofollow:
                settled.add(reference)


def _image_text(anchor: LexborNode) -> str:
    for child in anchor.iter():
        if child.tag == "img":
            return tidy_anchor(child.attrs.get("alt") or "")
    return ""
