"""Cookie jars, for a chain of redirects or for a host. They live in memory, for one fetch at most."""

from collections.abc import Iterable, Sequence
from email.message import Message
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from http.cookiejar import CookieJar

_MAX_COOKIES, _MAX_COOKIE = 180, 4096


def keep_cookies(jar: "CookieJar | None", url: str, fields: Sequence[tuple[str, str]]) -> "CookieJar | None":
    """Return the jar with the cookies that a response sets; None while there are none."""
    message = Message()
    for name, value in fields:
        pair = value.partition(";")[0]
        if name == "set-cookie" and "=" in pair and len(pair) <= _MAX_COOKIE and value.isprintable():
            message["Set-Cookie"] = value
    if not len(message):
        return jar
    from http.cookiejar import CookieJar
    from urllib.request import Request

    jar = CookieJar(_policy()) if jar is None else jar
    response: Any = SimpleNamespace(info=lambda: message)
    jar.extract_cookies(response, Request(url))
    if len(jar) > _MAX_COOKIES:  # The latest go, since a session's come first.
        for cookie in list(jar)[_MAX_COOKIES:]:
            jar.clear(cookie.domain, cookie.path, cookie.name)
    return jar if len(jar) else None


def with_cookies(headers: list[str], url: str, jars: Iterable["CookieJar | None"]) -> list[str]:
    """Add some jars' cookies for a URL to a request's headers, after any that the settings give."""
    from urllib.request import Request

    found = [header.partition(":")[2].strip() for header in headers if header.lower().startswith("cookie:")]
    for jar in filter(None, jars):
        jar.add_cookie_header(request := Request(url))
        found += request.get_header("Cookie", "").split("; ")
    others = [header for header in headers if not header.lower().startswith("cookie:")]
    return [*others, f"Cookie: {cookies}"] if (cookies := "; ".join(dict.fromkeys(filter(None, found)))) else others


def _policy() -> Any:
    from http.cookiejar import DefaultCookiePolicy

    # RFC 6265, section 5.3: a cookie without a Domain goes to its own host only.
    return DefaultCookiePolicy(strict_domain=True, strict_ns_domain=DefaultCookiePolicy.DomainStrictNonDomain)
