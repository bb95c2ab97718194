"""Furniture: the navigation, banners, comments and controls that a site puts around what a page has to say."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

from turbohtml import Element

from crawl_ops.parsing.main_content.outline import HEADINGS, Block, Outline
from crawl_ops.parsing.wording import is_hidden

CONTROLS = "button, select, textarea, input:not([type=hidden], [type=checkbox])"


class _Name(Enum):
    """What an element's tag, role, class or id says of it."""

    OVERLAY = auto()
    AFTERWORD = auto()
    FURNITURE = auto()
    DOUBTFUL = auto()
    """A "lunch-menu" or "social-security" is content, so such a name counts only beside other evidence."""
    NONE = auto()


@dataclass
class _Page:
    prose: int
    size: int
    headline: Block | None
    told: int = 0
    """The prose that has followed the headline so far."""


_SIGNS = {
    _Name.OVERLAY: "<dialog> [dialog] [alertdialog] consent".split(),
    _Name.AFTERWORD: "<footer> [contentinfo] comments commentlist reviews".split(),
    _Name.FURNITURE: "<nav> <aside> [navigation] [search] [banner] [complementary] [menu] nav navbar navigation"
    " navheader navfooter mainmenu submenu searchmenu sidebar sphinxsidebar breadcrumb breadcrumbs footer"
    " masthead newsletter related advert ads".split(),
    _Name.DOUBTFUL: "<header> <form> menu share sharing social pagination pager skip toolbar cookie cookies".split(),
}
_ABOUT_IT = ("has-", "with-", "no-", "tag-", "category-")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_NOTES = "[role^=doc-], [role=note], .footnote, .footnotes, .footnote-list"
_ENOUGH_PROSE = 500


def clear_controls(body: Element) -> None:
    """Empty the buttons and fields, which stay as evidence. A button that opens an answer or a tab is its label."""
    for element in body.select("button, select, textarea, svg, canvas, object, video, audio"):
        if element.tag == "button" and _is_label(element):
            element.tag = "span"
        else:
            element.clear()


def _is_label(button: Element) -> bool:
    text = button.text.strip()
    opens = button.attr("aria-expanded") is not None and button.attr("aria-haspopup") is None and text.count(" ") > 1
    headings = "h1, h2, h3, h4, h5, h6"
    is_heading = button.closest(f"{headings}, dt, summary, th, [role=heading]") or button.select_one(headings)
    return bool(text and (opens or is_heading or text.endswith(("?", "\uff1f")) or button.attr("role") == "tab"))


def remove_furniture(outline: Outline, headline: Block | None) -> None:
    """Remove the blocks that the page marks or names as furniture, where their measures agree."""
    page = _Page(outline.body.prose, outline.body.size, headline)
    banners: dict[Block, int] = {}  # what holds furniture at the top of the page, and how much text it had
    is_top = True
    for block in outline.inside(outline.body):
        if _is_furniture(block, page) and not (block.holds(headline) or is_main(block) or is_part_of_story(block)):
            if is_top and block.parent and block.parent.parent:
                banners.setdefault(block.parent, block.parent.size)
            block.remove()
        else:
            is_top = is_top and not block.own_prose and block is not headline
            page.told += block.own_prose if headline and block.start > headline.start else 0
    for banner, size in reversed(banners.items()):
        # What is left beside a menu is a logo and a motto.
        if banner.size * 2 < size and not (banner.prose or banner.holds(headline) or is_main(banner)):
            banner.remove()


def _is_furniture(block: Block, page: _Page) -> bool:
    element = block.element
    name = _name(block.tag, element.attr("class"), element.attr("id"), element.attr("role"))
    if name is _Name.NONE:  # Hidden prose is mostly an answer that waits for a click.
        is_hidden_here = element.attr("aria-hidden") == "true" or is_hidden(element)
        return is_hidden_here and block.size * 2 <= page.size and not block.prose and _is_for_clicking(block)
    if _may_be_story(block, name, page):
        return False
    is_side_note = block.prose and block.parent and block.parent.paragraphs > block.own_prose
    is_label = block.size < 10 and not block.has("img, h1, h2, h3, h4, li, td, p")
    if name is _Name.DOUBTFUL or (is_side_note and name is _Name.FURNITURE):
        return is_label or _is_for_clicking(block)
    return True


def _may_be_story(block: Block, name: _Name, page: _Page) -> bool:
    """Tell a wrapper such as `<div class="sidebar-left">` from a sidebar, and a forum's posts from comments."""
    if name is _Name.OVERLAY or not block.prose:
        return False
    if page.headline is None:
        return block.prose * 2 > page.prose
    if block.end <= page.headline.start:
        return block.prose * 2 > page.prose and page.prose - block.prose < _ENOUGH_PROSE
    if page.told > _ENOUGH_PROSE:
        return name is not _Name.AFTERWORD and block.prose * 2 > page.prose
    return block.prose * (2 if name is _Name.AFTERWORD else 3) > page.prose


def is_part_of_story(block: Block) -> bool:
    """Tell whether a block is footnotes or a chapter, which stay however many links they have."""
    return is_notes(block) or is_chapter(block)


def is_main(block: Block) -> bool:
    return block.tag == "main" or block.element.attr("role") == "main"


def is_notes(block: Block) -> bool:
    return block.element.matches(_NOTES)


def is_chapter(block: Block) -> bool:
    """Tell whether a block is one of a row of titled sections of one kind, of which another holds prose."""
    if not (block.parent and (level := _heading_level(block))) or block.has(f"img, {CONTROLS}"):
        return False
    kind, row = block.kind, block.parent.children
    # The first few stand for all, so that a row of thousands takes no longer for each.
    others = (other for other in row[:30] if other is not block and other.prose and not other.is_removed)
    return any(other.kind == kind and _heading_level(other) == level for other in others)


def _heading_level(block: Block) -> str | None:
    """Return the tag of the heading that a block starts with, however that is wrapped."""
    first = block
    while first.children:
        first = next((child for child in first.children if child.size), first.children[0])
    return first.tag if first is not block and first.tag in HEADINGS else None


@lru_cache(maxsize=4096)
def _name(tag: str, classes: str | None, identifier: str | None, role: str | None) -> _Name:
    if tag in HEADINGS or tag == "pre":  # Their ids are made of their words.
        return _Name.NONE
    names = f"{classes or ''} {identifier or ''}"[:500].split()
    words = {word.lower() for name in names if not name.startswith(_ABOUT_IT) for word in _WORD.findall(name)}
    words |= {f"<{tag}>", f"[{role}]"}
    return next((name for name, signs in _SIGNS.items() if not words.isdisjoint(signs)), _Name.NONE)


def _is_for_clicking(block: Block) -> bool:
    """Tell whether a block is links or controls, more than something to read."""
    return block.linked * 5 > block.size or (block.size < 400 and block.has(CONTROLS))
