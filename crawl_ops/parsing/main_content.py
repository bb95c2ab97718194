"""Which part of a page is its content, and which is navigation and other furniture."""

import re

from selectolax.lexbor import LexborNode

_NEVER_CONTENT = (
    "script, style, template, noscript, iframe, noembed, noframes, svg, canvas, object, button, select, input,"
    " textarea, dialog, nav, [role=navigation], [role=search], [role=banner], [role=contentinfo], [role=dialog],"
    " [role=menu], [aria-hidden=true], a.headerlink, img[src^='data:']"
)
_MAIN = ("main, [role=main]", "[itemprop=articleBody]", "article", "#content, #main, #main-content")
_FURNITURE = re.compile(
    r"(?:^|[\s_-])(?:nav|navbar|navigation|navheader|navfooter|menu|mainmenu|submenu|searchmenu|sidebar|sphinxsidebar"
    r"|breadcrumbs?|footer|masthead|cookies?|consent|share|sharing|social|related|advert|ads|pagination|pager|skip"
    r"|toolbar|newsletter|comments)(?:$|[\s_-])",
    re.IGNORECASE,
)


def cut_to_main(body: LexborNode) -> LexborNode:
    """Return the element that holds a page's main content, with the furniture taken out of it."""
    for node in body.css(_NEVER_CONTENT):
        if node.tag != "body":
            node.decompose(False)
    main = _find_main(body)
    _remove_furniture(main, is_body=main is body)
    return main


def _size(node: LexborNode) -> int:
    return len(node.text(strip=True))


def _find_main(body: LexborNode) -> LexborNode:
    """The one element that the page marks as its content, unless it is nearly empty."""
    for selector in _MAIN:
        found = body.css(selector)
        if len(found) == 1 and (_size(found[0]) > 200 or _size(found[0]) * 5 > _size(body)):
            return found[0]
    return body


def _remove_furniture(main: LexborNode, is_body: bool) -> None:
    """A wrapper such as `<div class="has-sidebar">` is told from a sidebar by holding most of the page's prose."""
    total = _size(main)
    for node in main.css("div, ul, section, table, td, form, aside, header, footer"):
        if node.mem_id == main.mem_id or not _is_called_furniture(node, is_body):
            continue
        if node.tag != "header" and node.css_first("h1, pre"):
            continue
        if _size(node) * 2 < total or _link_share(node) > 0.6:
            node.decompose(False)


def _is_called_furniture(node: LexborNode, in_body: bool) -> bool:
    if node.tag in ("aside", "header", "footer"):
        parent = node.parent
        if in_body and parent is not None and parent.tag not in ("article", "section"):
            return True
        if node.tag == "aside" and _link_share(node) > 0.5:
            return True
    # A section's id is mostly its heading, such as "cookie-objects".
    names = ("class",) if node.tag == "section" else ("class", "id")
    return any(_FURNITURE.search(node.attrs.sget(name)) for name in names)


def _link_share(node: LexborNode) -> float:
    return sum(map(_size, node.css("a"))) / (_size(node) or 1)
