"""What an answer suggests about its whole site. Pure functions; `inquiries.py` acts on them."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

from crawl_ops.fetching.jobs import parse_head
from crawl_ops.fetching.transport import Response
from crawl_ops.parsing.codings import decode_body
from crawl_ops.storage.statuses import WALLS, Trouble
from crawl_ops.urls.key import origin_of

WORDS = {Trouble.LOGIN: "a login page", Trouble.CHALLENGE: "a bot challenge"}
_ERROR_PAGE_BYTES = 128 * 1024
_LOGIN_PAGE = re.compile(r"[/.=:](?:wp-|user)?(?:log|sign)[-_]?(?:in|on)\b|[/.](?:sso|o?auth2?|authorize)\b", re.I)


class Sign(NamedTuple):
    trouble: Trouble
    words: str
    """What was answered, for people to read."""
    mark: int | str | None = None
    """What another URL's answer could have in common with it: its text signature, or where it redirects."""
    is_bad: bool = True
    """False for a change or a move, which is bad only if another URL has the same mark."""


def sign_of_failure(error: str, response: Response | None, has_credentials: bool) -> Sign:
    status = response.status if response else None
    if response and status in (403, 405, 429, 503) and _is_challenge(response):
        return Sign(Trouble.CHALLENGE, f"{error}, {WORDS[Trouble.CHALLENGE]}")
    if status == 401 or (status == 403 and has_credentials):
        return Sign(Trouble.LOGIN, error)
    return Sign(Trouble.NOT_FOUND if status == 404 else Trouble.ERROR, error)


def sign_of_redirect(url: str, target: str, permanent: bool) -> Sign | None:
    """Return None for a permanent move that keeps the page's name, which no wall or parked domain does."""
    landing, _, query = target.partition("?")
    if _LOGIN_PAGE.search(target) and not _LOGIN_PAGE.search(url):
        return Sign(Trouble.LOGIN, f"a redirect to the login at {landing}", landing)
    if permanent and _name(url) and _name(url) == _name(target):
        return None
    quotes_url = url.removeprefix(origin_of(url)) in unquote(query)
    return Sign(Trouble.REDIRECT, f"a redirect to {landing}", landing if quotes_url else target, not permanent)


def harmless(signs: Sequence[Sign]) -> list[bool]:
    """Tell for each sign whether it is only a change or a move of its own."""
    marks = Counter(sign.mark for sign in signs)
    return [not sign.is_bad and marks[sign.mark] == 1 for sign in signs]


def most_telling(signs: Sequence[Sign]) -> Sign:
    """Choose the sign that names a site's trouble: the commonest, or of those a wall. 404 only if there is no other."""
    counts = Counter(sign.trouble for sign in signs)
    return max(signs, key=lambda sign: (sign.trouble != Trouble.NOT_FOUND, counts[sign.trouble], sign.trouble in WALLS))


def _name(url: str) -> str:
    path, mark, query = url.removeprefix(origin_of(url)).partition("?")
    return path.rstrip("/").rpartition("/")[2] + mark + query


def _is_challenge(response: Response) -> bool:
    from crawl_ops.parsing.stand_ins import is_challenge  # Most fetch loops never need an HTML parser.

    headers = dict(parse_head(response.head))
    return is_challenge(
        decode_body(response.body, headers.get("content-encoding", ""), _ERROR_PAGE_BYTES).body, headers
    )
