"""A page's main content as Markdown, in GitHub's flavour."""

import re

from turbohtml import Element, Markdown, Text

from crawl_ops.parsing.links import Links
from crawl_ops.parsing.main_content.code_blocks import remove_gutters, tidy_code
from crawl_ops.parsing.main_content.extract import cut_to_main
from crawl_ops.parsing.main_content.furniture import clear_controls
from crawl_ops.parsing.main_content.inline import CONVERTERS, tidy_images, tidy_links
from crawl_ops.parsing.main_content.options import MainContentOptions, named_main
from crawl_ops.parsing.main_content.outline import HEADINGS
from crawl_ops.parsing.main_content.tables import tidy_table
from crawl_ops.parsing.page_text import UNKNOWN_BLOCKS
from crawl_ops.parsing.text import without_break_hints

_TABLES = Markdown.Tables(cell_blocks="text")
_WITH_TARGETS = Markdown(tables=_TABLES, converters=CONVERTERS)
_WITHOUT_TARGETS = Markdown(
    tables=_TABLES, converters=CONVERTERS, links=Markdown.Links(ignore=True), images=Markdown.Images(mode="alt")
)
_NESTING = "ul, ol, menu, blockquote, :not(ul, ol, menu) > li"
_MAX_NESTING = 8
"""Past this, turbohtml would copy the page's own HTML into the Markdown."""
_FENCE = re.compile(r"[-*+>\d.) ]*+(`{3,}+)[\w+#-]*+")
_NO_BREAK_SPACE = "&#160;"
"""How turbohtml writes one at the edge of a line."""
_CALLOUT = re.compile(r"admonition|callout|alert|notice|^(?:warning|caution|danger|important|note|tip)$")
_CALLOUT_LABEL = re.compile(r"\b(?:warning|caution|danger|important|note|tip)\b")


def main_markdown(body: Element, title: str, links: Links, options: MainContentOptions) -> str:
    """Return the Markdown of a body that `spell_out` has prepared. The body is spoilt."""
    main = named_main(body, options)
    remove_gutters(main or body)
    if main:
        clear_controls(main)
    else:
        main = cut_to_main(body, title)
    main = main.wrap(Element("div")).extract()  # A new element around it would copy the whole tree.
    tidy_code(main)
    for table in reversed(main.select("table")):
        tidy_table(table)
    tidy_images(main, links.base)
    tidy_links(main, links)
    _tidy_lists(main)
    _label_callouts(main)
    _tidy_blocks(main)
    markdown = main.to_markdown(_WITH_TARGETS if options.link_targets else _WITHOUT_TARGETS)
    return _without_spacers(without_break_hints(markdown))


def _without_spacers(markdown: str) -> str:
    """Drop the no-break spaces, empty paragraphs and second rules that a page spaces its text with. Code stays."""
    lines: list[str] = []
    fence = None
    for line in markdown.split("\n"):
        found = _FENCE.fullmatch(line) if "```" in line else None
        if fence:
            fence = None if found and found[1] == fence else fence
        elif found:
            fence = found[1]
        else:
            line = _without_edge_spaces(line) if _NO_BREAK_SPACE in line else line
            if not line.strip() and (not lines or not lines[-1]):
                continue
            if line == "---" and lines[-2:] in ([], ["---", ""]):
                continue
        lines.append(line)
    return "\n".join(lines).rstrip().removesuffix("\n\n---")


def _without_edge_spaces(line: str) -> str:
    """Drop an escaped no-break space at the end, and write any other as itself. One that the page spells out stays."""
    if "`" in line or f"\\{_NO_BREAK_SPACE}" in line:
        return line
    line = line.replace(_NO_BREAK_SPACE, "\xa0")
    return line.rstrip("\xa0") if line.strip() else ""


def _tidy_lists(main: Element) -> None:
    # Markdown counts up by one, so a list that does not has its numbers written out.
    for numbered in main.select("ol:is([reversed], [start^='-'], :has(> li[value]))"):
        items = numbered.select(":scope > li")
        step = -1 if numbered.attr("reversed") is not None else 1
        number = _number(numbered.attr("start"), len(items) if step < 0 else 1)
        for item in items:
            number = _number(item.attr("value"), number)
            item.insert(0, Text(f"({number}) "))
            number += step
        numbered.tag = "ul"
    depths: dict[Element | None, int] = {None: 0}
    for nested in main.select(_NESTING):
        depths[nested] = depths[(nested.parent or main).closest(_NESTING)] + 1
    for too_deep in (element for element, depth in depths.items() if element and depth > _MAX_NESTING):
        for element in (too_deep, *too_deep.select(":scope > li")):
            element.tag = "div"


def _tidy_blocks(main: Element) -> None:
    """Drop empty blocks, and make paragraphs of what turbohtml would run together."""
    for element in reversed(list(main.iter_elements((*UNKNOWN_BLOCKS, *HEADINGS, "li", "p", "br")))):
        if element.tag == "br":
            if second := _break_after(element):  # Two in a row end a paragraph.
                element.tag = second.tag = "div"
        elif element.tag in UNKNOWN_BLOCKS:
            element.tag = "div"
        elif len(element) < 4 and not element.text.strip() and not element.find("img"):
            element.extract()


def _break_after(element: Element) -> Element | None:
    """Return the `<br>` that comes next, or what was one."""
    node = element.next_sibling
    if isinstance(node, Text) and not node.data.strip():
        node = node.next_sibling
    return node if isinstance(node, Element) and node.tag in ("br", "div") and not len(node) else None


def _number(text: str | None, default: int) -> int:
    return int(text) if text and len(text) < 10 and text.isdecimal() else default


def _label_callouts(main: Element) -> None:
    """Write out the label of a warning or note that only its colour or icon shows."""
    for box in main.select(":is(div, aside, blockquote, p)[class]"):
        classes = (box.attr("class") or "").lower()
        label = _CALLOUT_LABEL.search(classes)
        if not label or not any(map(_CALLOUT.search, classes.split())) or not (text := box.text.strip()):
            continue
        is_titled = "title" in classes or box.select_one("[class*=title], [class*=heading], h2, h3, h4, h5")
        if not is_titled and label[0] not in text[:30].lower():
            first = box.select_one("p") or box
            first.insert(0, Text(" "))
            first.insert(0, Element("strong", None, [Text(f"{label[0].title()}:")]))
