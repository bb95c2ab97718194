"""Reading a redirect: where it leads, and the cookies that go along."""

from collections.abc import Sequence
from email.message import Message
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any
from urllib.parse import quote_from_bytes

from crawl_ops.urls.normalise import normalise

if TYPE_CHECKING:
    from http.cookiejar import CookieJar

_ASCII = bytes(range(128))


def location(head: bytes, base: str) -> str | None:
    """Return the normalised target of the first Location field. Its bytes are kept, whatever their encoding."""
    for line in head.split(b"\n"):
        if line[:9].lower() == b"location:" and (value := line[9:].strip()):
            try:
                return normalise(value.decode(), base)
            except UnicodeDecodeError:
                return normalise(quote_from_bytes(value, _ASCII), base)
    return None


def keep_cookies(jar: "CookieJar | None", url: str, fields: Sequence[tuple[str, str]]) -> "CookieJar | None":
    """Return the chain's jar with the cookies that a response sets; None while there are none."""
    message = Message()
    for name, value in fields:
        if name == "set-cookie" and "=" in value.partition(";")[0] and value.isprintable():
            message["Set-Cookie"] = value
    if not len(message):
        return jar
    from http.cookiejar import CookieJar
    from urllib.request import Request

    jar = CookieJar(_policy()) if jar is None else jar
    response: Any = SimpleNamespace(info=lambda: message)
    jar.extract_cookies(response, Request(url))
    return jar if len(jar) else None


def cookie_header(jar: "CookieJar", url: str) -> str | None:
    from urllib.request import Request

    request = Request(url)
    jar.add_cookie_header(request)
    return request.get_header("Cookie")


def _policy() -> Any:
    from http.cookiejar import DefaultCookiePolicy

    # RFC 6265, section 5.3: a cookie without a Domain goes to its own host only.
    return DefaultCookiePolicy(strict_domain=True, strict_ns_domain=DefaultCookiePolicy.DomainStrictNonDomain)
