"""A page as a tree of blocks, each measured: how much text it holds, how much of that is links, and how much prose."""

from collections.abc import Iterator
from operator import attrgetter

from turbohtml import Element, Text
from turbohtml.clean import collapse_whitespace_node

from crawl_ops.parsing.page_text import UNKNOWN_BLOCKS

PROSE = 60
"""A line with this much text outside links is prose. Sizes are in UTF-8 bytes, so Chinese weighs as English does."""
HEADINGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})

# What is inside these is kept or left out as one.
_LINES = HEADINGS | {"p", "pre", "figcaption", "summary", "address", "caption"}
_LISTS = frozenset({"ul", "ol", "dl", "table", "blockquote"})
_BLOCKS = _LINES | _LISTS | {*UNKNOWN_BLOCKS, "div", "section", "article", "main", "aside", "nav", "header", "footer"}
_BLOCKS |= {"figure", "details", "menu", "li", "dt", "dd", "thead", "tbody", "tfoot", "tr", "td", "th"}
_ANY_BLOCK = "div, p, ul, ol, table, li, h1, h2, h3, h4, section, article, pre"
_text_of = attrgetter("text")


class Block:
    __slots__ = (
        *("children", "element", "end", "is_removed", "linked", "own_prose", "own_text", "paragraphs", "parent"),
        *("prose", "size", "start", "tag"),
    )

    def __init__(self, element: Element, parent: "Block | None", start: int) -> None:
        self.element, self.tag, self.parent = element, element.tag, parent
        self.children: list[Block] = []
        self.start, self.end = start, start + 1
        """Its place among the page's blocks, and that of the first one after it."""
        self.own_text = ""
        """The text that is in none of its children."""
        self.own_prose = 0
        self.paragraphs = 0
        """The prose that it or its children hold as their own."""
        self.size = self.linked = self.prose = 0
        self.is_removed = False

    @property
    def kind(self) -> tuple[str, str]:
        """Return its tag and first class, by which the blocks that one template made are known."""
        return self.tag, (self.element.attr("class") or "").strip().partition(" ")[0]

    def holds(self, other: "Block | None") -> bool:
        return other is not None and self.start <= other.start < self.end

    def has(self, selector: str) -> bool:
        return self.element.select_one(selector) is not None

    def remove(self) -> None:
        """Take it out of the page, and its text out of the measures of the blocks around it."""
        self.is_removed = True
        self.element.extract()
        above = self.parent
        while above:
            above.size -= self.size
            above.linked -= self.linked
            above.prose -= self.prose
            above = above.parent


class Outline:
    def __init__(self, body: Element) -> None:
        collapse_whitespace_node(body)
        self.blocks: list[Block] = []
        self.body = self._measure(body, None, is_link=False)

    def __del__(self) -> None:
        """Break the blocks' cycles. A parser seldom collects garbage, and they would keep hundreds of trees alive."""
        for block in self.blocks:
            block.parent = None

    def inside(self, block: Block) -> Iterator[Block]:
        """Yield the blocks inside one that are still there, in the page's order. The last yielded may be removed."""
        blocks, position = self.blocks, block.start + 1
        while position < block.end:
            inner = blocks[position]
            if not inner.is_removed:
                yield inner
            position = inner.end if inner.is_removed else position + 1

    def _measure(self, element: Element, parent: Block | None, *, is_link: bool) -> Block:
        block = Block(element, parent, len(self.blocks))
        self.blocks.append(block)
        tag = block.tag
        is_link = is_link or (tag == "a" and element.attr("href") is not None)
        if tag in _LINES or (tag in _LISTS and _is_one_piece(element)) or not element.select_one(_ANY_BLOCK):
            text, linked = element.text, _linked(element)
        else:
            text, linked = "", 0
            for child in element:
                if type(child) is Text:
                    text += child.data
                elif type(child) is not Element:
                    continue
                elif child.tag in _BLOCKS or child.select_one(_ANY_BLOCK):
                    inner = self._measure(child, block, is_link=is_link)
                    block.children.append(inner)
                    block.size += inner.size
                    block.linked += inner.linked
                    block.prose += inner.prose
                    block.paragraphs += inner.own_prose
                else:
                    text += child.text
                    linked += len(child.text.encode()) if child.tag == "a" else _linked(child)
            block.end = len(self.blocks)
        if text := text.strip():
            size = len(text.encode())
            linked = size if is_link else min(linked, size)
            block.own_text, block.own_prose = text, _prose(element, tag, size - linked, size)
            block.size += size
            block.linked += linked
            block.prose += block.own_prose
            block.paragraphs += block.own_prose
        return block


def _is_one_piece(element: Element) -> bool:
    """Tell a list or a table of data from one that lays out a page, or holds posts or products."""
    if element.tag == "table":
        return element.select_one("table, h1, h2, h3" if element.find("th") else "table, div, p, h1, h2, br") is None
    return element.tag == "dl" or element.find("div") is None


def _linked(element: Element) -> int:
    return len("".join(map(_text_of, element.select("a[href]"))).encode())


def _prose(element: Element, tag: str, plain: int, size: int) -> int:
    if tag == "pre":
        return plain
    if plain < PROSE:
        return 0
    # In a list the items are lines of their own, and white space between many links is no prose either.
    if tag not in _LINES and size < PROSE * len(element.select("li, tr, dt")):
        return 0
    return plain if plain * 4 > size else 0
