"""Instructions that come as a meta element or as a header: robots rules, refresh and the canonical URL."""

import re

from crawl_ops.parsing.links import Links
from crawl_ops.parsing.record import Parsed

MAX_REDIRECT_DELAY = 10
"""Seconds. A page that waits longer before it refreshes is meant to be read."""

_RULES_WITH_VALUES = ("unavailable_after", "max-snippet", "max-image-preview", "max-video-preview")
_AGENT_PREFIX = re.compile(r"\s*([a-z*][\w.*-]*)\s*:")
_CANONICAL = re.compile(r"""<([^<>]*)>[^<,]*;\s*rel\s*=\s*["']?canonical\b""", re.IGNORECASE)
_REFRESH = re.compile(r"\s*+(?:(\d++)|(?=\.))[\d.]*+(?=[\s;,])\s*+[;,]?\s*+(?:url\s*=\s*)?(.*)", re.I | re.S | re.A)


def apply_robots(rules: str, parsed: Parsed, links: Links) -> None:
    words = re.sub(r"[\w-]{1,40}+\s?:\s*[\w-]*", " ", rules.lower()).replace(",", " ").replace(";", " ").split()
    parsed.noindex |= "noindex" in words or "none" in words
    links.nofollow |= "nofollow" in words or "none" in words


def apply_robots_header(header: str, agent: str, parsed: Parsed, links: Links) -> None:
    """X-Robots-Tag. `name:` addresses the rules after it, up to the next name, to that crawler alone."""
    ours = True
    for rule in header.lower().split(","):
        prefix = _AGENT_PREFIX.match(rule)
        if prefix and prefix[1] not in _RULES_WITH_VALUES:
            ours = prefix[1] in (agent, "*", "robots")
            rule = rule[prefix.end() :]
        if ours:
            apply_robots(rule, parsed, links)


def apply_refresh(value: str, parsed: Parsed, links: Links, *, may_redirect: bool = True) -> None:
    """WHATWG HTML, "shared declarative refresh steps". The target is always a link, and a redirect if it is prompt."""
    found = _REFRESH.match(value)
    if not found:
        return
    reference = found[2]
    if reference.startswith(("'", '"')):
        reference = reference[1:].partition(reference[0])[0]
    target = links.resolve(reference) if reference.strip() else ""
    if not target or links.is_self(target):
        return
    links.add(reference)
    delay = float(found[1] or 0)
    if may_redirect and delay <= MAX_REDIRECT_DELAY and parsed.refresh is None:
        parsed.refresh, parsed.refresh_permanent = target, delay == 0


def apply_link_header(header: str, parsed: Parsed, links: Links) -> None:
    """The Link header's canonical URL (RFC 6596), which is the only way for a PDF to name one."""
    found = _CANONICAL.search(header[:8192])
    if found and parsed.canonical is None:
        parsed.canonical = links.resolve(found[1]) or None
        links.add(found[1])
