"""Emphasis, formulas, links and images, as Markdown can write them."""

from collections.abc import Callable
from functools import partial

from turbohtml import Element, Text

from crawl_ops.parsing.links import Links
from crawl_ops.parsing.wording import first_after, last_before
from crawl_ops.urls.normalise import parse

_LAZY_ADDRESSES = ("data-src", "data-lazy-src", "data-original", "src", "data-srcset", "srcset")
_MARKS = {"b": "**", "strong": "**", "i": "*", "em": "*", "del": "~~", "s": "~~", "strike": "~~"}
_SIGNS = "¶#§🔗\u200b↩︎↑^"


def _emphasis(mark: str, element: Element, inner: str) -> str:
    """Put marks around emphasised text, or leave it plain where CommonMark would not read them as marks."""
    text = inner.strip()
    if not text or "\n" in text or mark in text or mark[0] in (text[0], text[-1]):
        return inner
    before, after = inner[: inner.index(text)], inner[len(inner.rstrip()) :]
    written, neighbour = element.text, element.previous_sibling
    if not written[:1].isspace():
        follows_mark = isinstance(neighbour, Element) and neighbour.tag in _MARKS and last_before(element).strip()
        if follows_mark or (not text[0].isalnum() and last_before(element).isalnum()):
            return inner
    if not (written[-1:].isspace() or text[-1].isalnum()) and first_after(element).isalnum():
        return inner
    return f"{before}{mark}{text}{mark}{after}"


def _formula(element: Element, inner: str) -> str:
    """Write TeX without Markdown's escapes. No `<` may begin a tag."""
    tex = " ".join(element.text.split())
    return tex.replace("<", "< ").replace("](", "] (") if tex.startswith("$") else inner


def _tick(element: Element, inner: str) -> str:
    if (element.attr("type") or "").lower() != "checkbox" or not element.closest("li"):
        return ""
    return ("[ ]" if element.attr("checked") is None else "[x]") + ("" if first_after(element).isspace() else " ")


CONVERTERS: dict[str, Callable[[Element, str], str]] = {
    **{tag: partial(_emphasis, mark) for tag, mark in _MARKS.items()},
    "math": _formula,
    "input": _tick,
}
"""In place of turbohtml's own, which fall back on HTML tags, or are left out once there are converters."""


def tidy_images(main: Element, base: str) -> None:
    """Give each image its real address, which lazy loading keeps out of `src`, and drop placeholders and trackers."""
    last = None
    for image in main.select("img"):
        written = ((name, (image.attr(name) or "").strip()) for name in _LAZY_ADDRESSES)
        references = (value.split()[0].rstrip(",") if "srcset" in name else value for name, value in written if value)
        addresses = (parse(reference, base) or "" for reference in references)
        address = next((each for each in addresses if each.startswith(("http:", "https:"))), None)
        # A lazy image is often followed by its twin in <noscript>.
        if not address or image.attr("width") in ("0", "1") or (address == last and image.closest("noscript")):
            image.extract()
        else:
            image.attrs["src"] = last = address
            image.attrs["alt"] = " ".join((image.attr("alt") or "").split())
            image.attrs.pop("title", None)


def tidy_links(main: Element, links: Links) -> None:
    """Make links absolute, and drop those that are no more than a sign to click on, such as a heading's ¶."""
    for anchor in main.select("a[href]"):
        reference, mark, fragment = (anchor.attr("href") or "").partition("#")
        text = anchor.text.strip()
        target = reference if reference.startswith("mailto:") else links.resolve(reference)
        if (not text or (mark and text in _SIGNS)) and not anchor.find("img"):
            anchor.replace_with(*([Text(" ")] if anchor.text.isspace() else []))
        elif not target or (len(anchor) and anchor.select_one("h1, h2, h3, h4, p")):
            _link_heading(anchor, target and target + mark + fragment)
        else:
            anchor.attrs["href"] = target + mark + fragment
            anchor.attrs.pop("title", None)


def _link_heading(anchor: Element, target: str) -> None:
    """Move a link that is wrapped around a whole card to its heading, since Markdown's links hold no blocks."""
    if target and (heading := anchor.select_one("h1, h2, h3, h4") or anchor.select_one("p")):
        heading.wrap_children(Element("a", {"href": target}))
    anchor.tag = "span"
