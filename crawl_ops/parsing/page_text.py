"""A page's text as a browser shows it: a line for each block, table row or `<br>`."""

from turbohtml import Element, PlainText, Text

from crawl_ops.parsing.text import tidy_lines

UNKNOWN_BLOCKS = ("center", "dialog", "dir", "fieldset", "form", "hgroup", "legend", "noscript", "search")
"""Elements that a browser sets on lines of their own, and turbohtml does not."""

_OPTIONS = PlainText(layout="strict", bullet="")
_BLOCKS = frozenset(
    "address article aside blockquote body dd details div dl dt figcaption figure footer h1 h2 h3 h4 h5 h6 header hr li"
    " main menu nav p pre section summary ul".split()
)
# turbohtml would also number a list's items, and lay a table out as a grid with one line for a whole cell.
_READ_AS = {
    **dict.fromkeys((*UNKNOWN_BLOCKS, "optgroup", "option", "ol"), "div"),
    **dict.fromkeys(("table", "caption", "thead", "tbody", "tfoot", "tr"), "div"),
    **dict.fromkeys(("listing", "plaintext", "textarea", "xmp"), "pre"),
}
_SPACED = frozenset({"td", "th", "img", "input"})
_TAGS = (*_BLOCKS, *_READ_AS, *_SPACED)


def take_text(body: Element) -> str:
    """Return the text of a body that `spell_out` has prepared. Its tables and lists are lost on the way."""
    for element in list(body.iter_elements(_TAGS)):
        tag = element.tag
        if tag in _SPACED:
            element.insert_before(Text(" "))
            continue
        if tag in _READ_AS:
            element.tag = _READ_AS[tag]
        # Within an inline element, turbohtml would join what follows a block to its last word.
        if element.parent.tag not in _BLOCKS:  # type: ignore[union-attr]
            element.insert_after(Element("br"))
    return tidy_lines(body.to_text(_OPTIONS))
