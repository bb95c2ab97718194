"""What a reader or a program would call an HTML page: its structured data and main content, without the noise."""

import json
from collections.abc import Sequence

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from crawl_ops.parsing.main_content import cut_to_main

_JSON_LD = "script[type*='ld+json' i]"
_PROPERTIES = "[itemprop][content], link[itemprop], meta[property^='og:'], meta[property^='product:']"
_SMALL_NOISE = "footer, .footer, #footer, .ad, .ads, .advert, .advertisement, .adsbygoogle"
_SMALL = 500


def substance(html: bytes, noise: Sequence[str]) -> str:
    """Return a text that changes when the page does, and not with its tokens, scripts, furniture or `noise`."""
    tree = LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS)
    for selector in noise:
        for node in tree.css(selector):
            if node.tag not in ("html", "body"):
                node.decompose(False)
    parts = [node.text_lexbor() for node in tree.css("head title")]
    parts += (node.attrs.sget("content") for node in tree.css("meta[name=description i]"))
    parts += (_in_one_form(node.text_lexbor()) for node in tree.css(_JSON_LD))
    parts += (_lasting(node.attrs.sget("content") or node.attrs.sget("href")) for node in tree.css(_PROPERTIES))
    if tree.body:
        parts += _main_parts(tree.body)
    return " ".join("\0".join(parts).split())


def _main_parts(body: LexborNode) -> list[str]:
    # A large one is an element that was never closed, and holds the page.
    for node in body.css(_SMALL_NOISE):
        if node.tag != "body" and len(node.text(strip=True)) < _SMALL:
            node.decompose(False)
    for node in body.css("button, select"):  # They are no prose, but "Sold out" is news.
        node.unwrap()
    main = cut_to_main(body)
    targets = (node.attrs.sget("href") or node.attrs.sget("src") for node in main.css("a[href], img[src]"))
    return [main.text(separator=" "), *map(_lasting, targets)]


def _lasting(value: str) -> str:
    """Cut a URL before its query, where sessions, tokens and cache busters go."""
    return value if " " in value else value.partition("?")[0].partition(";")[0]


def _in_one_form(text: str) -> str:
    try:
        return json.dumps(json.loads(text), sort_keys=True)
    except (ValueError, RecursionError):
        return text
