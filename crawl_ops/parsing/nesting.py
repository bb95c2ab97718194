"""Keep an HTML parse linear.

turbohtml compares each formatting element with all that are still open, and past 512 levels it loses the structure
that tells a script from text. A thin sample of the page finds those that could blow up; only they are scanned in full.
"""

import re
from collections import Counter

MAX_DEPTH = 256
_MAX_FORMATTING = 8
_MAX_ATTRIBUTES = 256
_WINDOW, _STRIDE = 256, 8192
_SUSPECT_DEPTH = 24

_FORMATTING = frozenset(b"b big code em font i nobr s small strike strong tt u".split())
_INLINE = _FORMATTING | frozenset(b"span abbr cite kbd label mark q samp sub sup time var".split())
_NEVER_NESTED = frozenset(
    b"a area base body br col dd dt embed frame head hr html iframe img input li link meta option p param script source"
    b" style tbody td textarea tfoot th thead title tr track wbr".split()
)
_LEVELS = {b"table": 4, b"ul": 2, b"ol": 2, b"dl": 2}  # with their rows, cells and items
_SHAPES = (b"circle", b"ellipse", b"line", b"path", b"polygon", b"polyline", b"rect", b"stop", b"use")
# In SVG, unlike in HTML, `/>` closes an element. A window may end before it.
_TAG_NAME = re.compile(rb"<(?!(?:%s)\b[^<>]*+(?:(?<=/)>|<|\Z))(/?)([a-z][a-z0-9-]*)" % b"|".join(_SHAPES))
_TOKEN = re.compile(
    rb"<!--.*?(?:-->|\Z)|<(script|style|textarea|title)[\s>].*?(?:</\1|\Z)|<(/?)([a-z][^\s/>]*)[^>]*>?",
    re.IGNORECASE | re.DOTALL,
)
_ATTRIBUTE = re.compile(rb"""[^\s=>]++(?:\s*+=\s*+(?:"[^"]*+"?|'[^']*+'?|[^\s>]*+))?""")
_LONG_TAG = re.compile(rb"""<[a-zA-Z][^\s/>]*+(?>\s*+%s){%d}""" % (_ATTRIBUTE.pattern, _MAX_ATTRIBUTES))


def flatten(html: bytes) -> bytes | None:
    """The page without the tags that nest too deep, with all its text and links; None if it is fine as it is."""
    if len(html) < _STRIDE // 2 or not _is_suspect(html):
        return None
    opened: Counter[bytes] = Counter()
    depth = formatting = dropped = 0

    def keep_or_drop(token: re.Match[bytes]) -> bytes:
        nonlocal depth, formatting, dropped
        tag, name = token[0], (token[3] or b"").lower()
        if name and len(tag) > 2 * _MAX_ATTRIBUTES and (start := _LONG_TAG.match(tag)):
            tag, dropped = start[0] + b">", dropped + 1
        if not name or name in _NEVER_NESTED or (name in _SHAPES and tag.endswith(b"/>")):
            return tag
        is_formatting = name in _FORMATTING
        if token[2]:
            step = -1 if opened[name] else 0
        elif depth >= MAX_DEPTH:
            dropped += 1
            return b"" if name in _INLINE or name in _SHAPES else b"<br>"
        elif is_formatting and formatting >= _MAX_FORMATTING:
            dropped += 1
            return b""
        else:
            step = 1
        opened[name] += step
        depth += step * _LEVELS.get(name, 1)
        formatting += step * is_formatting
        return tag

    flat = _TOKEN.sub(keep_or_drop, html)
    return flat if dropped else None


def _is_suspect(html: bytes) -> bool:
    windows = [html[start : start + _WINDOW] for start in range(_STRIDE // 8, len(html), _STRIDE)]
    opened: dict[bytes, int] = {}
    depth = 0
    # A window cuts through elements, so even a tidy page drifts a little with each.
    limit = _SUSPECT_DEPTH + min(len(windows) // 2, 100)
    for closing, name in _TAG_NAME.findall(b" ".join(windows).lower()):
        if name in _NEVER_NESTED:
            continue
        if not closing:
            opened[name] = opened.get(name, 0) + 1
            depth += 1
            if depth > limit:
                return True
        elif opened.get(name):
            opened[name] -= 1
            depth -= 1
    return len(windows) > 8 and _has_long_tag(html)


def _has_long_tag(html: bytes) -> bool:
    """Each attribute is compared with those before it, so thousands on one tag are quadratic too."""
    for start in range(0, len(html), 4 * _STRIDE):
        if html.find(b">", start, start + _STRIDE) < 0:
            opening = html.rfind(b"<", max(start - 4 * _STRIDE, 0), start + 1)
            if opening >= 0 and _LONG_TAG.match(html, opening):
                return True
    return False
