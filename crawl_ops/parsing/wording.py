"""Rewrite the markup whose meaning would be lost with its tags, so that text and Markdown say what the page says."""

import re
from collections.abc import Callable

from turbohtml import Element, Node, Text

_ORDINALS = frozenset("st nd rd th e er re ère ème eme me nde o a º ª os as tm sm".split())
_ONE_TERM = re.compile(r"[-\u2212+]?\w+")
_HIDING = re.compile(r"display\s*+:\s*+none|visibility\s*+:\s*+hidden", re.IGNORECASE)
_INLINE = frozenset({"span", "b", "i", "em", "strong", "small", "font", "data", "time"})


def spell_out(body: Element) -> list[Element]:
    """Take out what no reader sees, and write into the text what only the layout shows. Return the `<a>` elements.

    They are collected here because each walk over the tree costs a twentieth of a parse.
    """
    anchors: list[Element] = []
    others: list[Element] = []
    for element in body.iter_elements(_TAGS):
        (anchors if element.tag == "a" else others).append(element)
    for element in body.select("[hidden], [style], [role=tab]"):
        if element.attr("role") == "tab":
            _set_apart(element)
        elif element.tag in _INLINE and is_hidden(element):
            _hidden_words(element)
    for element in reversed(others):  # Inner ones first.
        _REWRITES[element.tag](element)
    for anchor in anchors:
        # Two links side by side are two labels, which a style sheet would part.
        before = anchor.previous_sibling
        if type(before) is Element and before.tag == "a" and before.text and not anchor.closest("pre, code"):
            anchor.insert_before(Text(" "))
    return anchors


def is_hidden(element: Element) -> bool:
    return element.attr("hidden") is not None or _HIDING.search(element.attr("style") or "") is not None


def _remove(element: Element) -> None:
    element.extract()


def _set_apart(element: Element) -> None:
    element.insert_before(Text(" "))
    element.insert_after(Text(" "))


def _hidden_words(element: Element) -> None:
    """Drop a sort key or a decoy, which clings to visible text. The rest of a story behind "more" stays."""
    words, parent = element.text.split(), element.parent
    clings = last_before(element).isalnum() or first_after(element).isalnum()
    is_in_cell = isinstance(parent, Element) and parent.tag in ("td", "th")
    shares_cell = is_in_cell and (_edge(element.previous_sibling) + _edge(element.next_sibling)).strip()
    if (clings and len(words) <= 1) or (shares_cell and len(words) <= 4):
        _remove(element)
    else:
        _set_apart(element)


def _superscript(element: Element) -> None:
    """Write a power as 10^6 and a footnote's mark as [1]. An ordinal's ending and signs such as ® stay as they are."""
    text = element.text.strip()
    if not text or text.lower() in _ORDINALS or not (text[0].isalnum() or (text[0] in "-\u2212+" and len(text) > 1)):
        return
    if element.find("a") or (isinstance(element.parent, Element) and element.parent.tag == "a" and text.isdigit()):
        _enclose(element, "[", "]")
    elif last_before(element).strip():
        _mark(element, "^", text)
    elif first_after(element).isalnum():
        element.insert_after(Text(" "))


def _subscript(element: Element) -> None:
    """Write an index as x_i or 101_2. H2O reads well as it is, and is searched for so."""
    text, before = element.text.strip(), last_before(element)
    if text and before.isalnum() and not (text.isdigit() and before.isalpha() and not first_after(element).isdigit()):
        _mark(element, "_", text)


def _mark(element: Element, sign: str, text: str) -> None:
    if not _ONE_TERM.fullmatch(text):
        _enclose(element, f"{sign}(", ")")
    else:
        _enclose(element, sign, " " if first_after(element).isalnum() else "")


def _enclose(element: Element, opening: str, closing: str) -> None:
    element.insert(0, Text(opening))
    element.append(Text(closing))


def _formula(math: Element) -> None:
    """Put a formula's TeX in its place, where the page has it."""
    annotation = math.select_one("annotation[encoding='application/x-tex']")
    if tex := (annotation.text if annotation else math.attr("alttext") or "").strip():
        math.text = f"${tex}$"
        # KaTeX follows it with the same formula, laid out in spans.
        twin = math.parent.next_sibling if math.parent and len(math.parent) == 1 else None
        if isinstance(twin, Element) and twin.attr("aria-hidden") == "true" and twin.tag == "span":
            _remove(twin)
        return
    math.remove("annotation, annotation-xml")
    for tag, sign in (("msup", "^"), ("msub", "_"), ("mfrac", "/")):
        for second in math.select(f"{tag} > :nth-child(2)"):
            _mark(second, sign, second.text.strip())


def _drawing(svg: Element) -> None:
    """Keep only a drawing's labels."""
    labels = [label.text for label in svg.iter_elements("text")]
    svg.text = f" {' '.join(labels)} " if labels else ""


def _code_lines(pre: Element) -> None:
    """Turn the line breaks that tags make in preformatted text into characters."""
    for line in pre.select("br, div"):
        if line.tag == "br":
            line.replace_with(Text("\n"))
        elif not line.text.endswith("\n") and first_after(line) != "\n":
            line.append(Text("\n"))


def last_before(element: Element) -> str:
    return _edge(element.previous_sibling)[-1:]


def first_after(element: Element) -> str:
    return _edge(element.next_sibling)[:1]


def _edge(node: Node | None) -> str:
    return node.text if isinstance(node, Element | Text) else ""


_REWRITES: dict[str, Callable[[Element], None]] = {
    # Ruby annotations stand inside the words that they explain, where they would break them for search.
    **dict.fromkeys(("script", "style", "title", "iframe", "noembed", "noframes", "datalist", "rp", "rt"), _remove),
    **dict.fromkeys(("button", "select", "label", "del", "s", "strike"), _set_apart),
    "sup": _superscript,
    "sub": _subscript,
    "math": _formula,
    "svg": _drawing,
    "pre": _code_lines,
}
_TAGS = ("a", *_REWRITES)
