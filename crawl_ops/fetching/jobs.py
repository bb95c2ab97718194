"""What passes between the queues, the transfers and the parsers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from http.cookiejar import CookieJar


_SITEMAP_BYTES = 50 * 2**20


@dataclass(slots=True)
class RedirectChain:
    """The redirects that have led to a job within this fetch."""

    trail: tuple[str, ...]
    request_url: str
    """The last Location, before parameters were dropped from it."""
    cookies: "CookieJar | None" = None
    own: tuple["Job", ...] = ()
    """Those of its jobs that are this split's to record."""
    passing_through: bool = False
    """The URL is another job's; it is requested only for its cookies."""


@dataclass(slots=True)
class Job:
    url: str
    site: str | None = None
    depth: int = 0
    hops: int = 0
    score: float = 0.0
    kind: str = "page"
    signature: bytes | None = None
    etag: str | None = None
    last_modified: str | None = None
    has_copy: bool = False
    """A whole copy is stored, which a partial one must not replace."""
    tries: int = 0
    crashes: int = 0
    chain: RedirectChain | None = None
    robots_of: str | None = None
    """The origin whose robots.txt this job fetches."""

    @property
    def request_url(self) -> str:
        return self.chain.request_url if self.chain else self.url


class Attempt(NamedTuple):
    """A job and what came of it. A parser turns it into one row of a chunk."""

    url: str
    site: str | None
    depth: int
    hops: int
    score: float
    kind: str
    old_signature: bytes | None
    has_copy: bool
    at: float
    outcome: str
    error: str | None = None
    reason_code: str | None = None
    redirect: str | None = None
    status: int | None = None
    elapsed: float | None = None
    address: str | None = None
    head: bytes = b""
    body: bytes = b""
    cut_by: str | None = None
    unparsable: str | None = None
    """Why it must be stored without parsing."""
    stored: dict[str, Any] | None = None
    """For a body that is being parsed again: the columns that its fetch gave it."""


class Found(NamedTuple):
    """A link that the scope admits."""

    url: str
    site: str
    depth: int
    hops: int
    score: float
    kind: str


def parse_head(head: bytes) -> list[tuple[str, str]]:
    """List a response's header fields, with names in lower case. Values are read as UTF-8 where they are that."""
    try:
        text = head.decode()
    except UnicodeDecodeError:
        text = head.decode("latin-1")
    fields: list[tuple[str, str]] = []
    for line in text.split("\n")[1:]:
        name, colon, value = line.partition(":")
        if line[:1] in (" ", "\t") and fields:
            fields[-1] = (fields[-1][0], f"{fields[-1][1]} {line.strip()}")
        elif colon:
            fields.append((name.strip().lower(), value.strip(" \t\r")))
    return fields


def body_limit(kind: str, max_bytes: int) -> int:
    """Return the most bytes that are kept of a body. A known sitemap may be as large as sitemaps.org allows."""
    return max(max_bytes, _SITEMAP_BYTES) if kind == "sitemap" else max_bytes
