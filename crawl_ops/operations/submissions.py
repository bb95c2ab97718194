"""Sites that visitors propose. Each waits in the crawl's folder until the operator approves or rejects it."""

import hashlib
import time
from dataclasses import dataclass

from crawl_ops.crawldb.sites import limits_of, load_scope
from crawl_ops.errors import InputError
from crawl_ops.operations.seeding import inject_seeds
from crawl_ops.seeds.reading import Seed
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.database import database
from crawl_ops.urls.key import host_of, origin_of
from crawl_ops.urls.typed import read_url, unwrap

MAX_URL_LENGTH = 2048
_FOLDER = "submissions"


class QueueFullError(InputError):
    def __init__(self) -> None:
        super().__init__("Too many sites are waiting for approval. Try again later.")


@dataclass(frozen=True)
class Submission:
    url: str
    submitted_at: float


def submit(crawl: Crawl, url: str) -> bool:
    """Queue a URL as a stranger typed it, with no request or DNS look-up. Return False if its site is waiting."""
    settings = crawl.current().settings
    if not settings.submissions.enabled:
        raise InputError("This crawl takes no submissions. Its operator can set submissions.enabled=true.")
    url = _parse_url(url)
    if limits_of(settings).rules.refusal(url, entry_point=True):
        raise InputError("This crawl's rules leave that address out. Try the site's home page.")
    path, limit = _path(url), settings.submissions.max_pending
    if crawl.fs.stat(path):
        return False
    if len(_paths(crawl)) >= limit:
        raise QueueFullError
    if not crawl.create_record(path, Submission(url, time.time())):
        return False
    if len(_paths(crawl)) > limit:  # Another took the last place meanwhile.
        crawl.fs.delete(path)
        raise QueueFullError
    return True


def pending(crawl: Crawl) -> list[Submission]:
    """Return the waiting submissions, oldest first."""
    found = (crawl.read_record(path, Submission) for path in _paths(crawl))
    return sorted(filter(None, found), key=lambda each: (each.submitted_at, each.url))


def approve(crawl: Crawl, url: str) -> bool:
    """Inject a waiting URL. If one of the crawl's sites covers it, only take it off the queue and return False."""
    url, master = _waiting_url(crawl, url), crawl.current()
    with database(crawl) as db:
        # Under a site of the operator's, a stranger's URL would borrow its trust or override its options.
        is_new = load_scope(crawl, db, master, [host_of(url)]).site_for(url) is None
    if is_new:
        # A scope of its own, so that it does not follow the crawl's to `any`, now or later.
        scope = "prefix" if master.settings.scope.mode == "prefix" else "host"
        inject_seeds(crawl, [Seed(url, scope=scope)], trusted=False)
    crawl.fs.delete(_path(url))
    return is_new


def reject(crawl: Crawl, url: str) -> None:
    crawl.fs.delete(_path(_waiting_url(crawl, url)))


def _parse_url(text: str) -> str:
    try:
        if len(text) > MAX_URL_LENGTH or len(url := read_url(unwrap(text))) > MAX_URL_LENGTH:
            raise ValueError(f"is longer than {MAX_URL_LENGTH:,} characters")
    except ValueError as error:
        raise InputError(f"That address {error}.") from None
    return url


def _waiting_url(crawl: Crawl, text: str) -> str:
    url = _parse_url(text)
    found = crawl.read_record(_path(url), Submission)
    if found is None or found.url != url:
        raise InputError(f"{url} is not waiting for approval. `jobstream submissions list` shows what is.")
    return url


def _path(url: str) -> str:
    """Return a URL's place in the queue. A site has only one, so that its pages cannot fill the queue."""
    return f"{_FOLDER}/{hashlib.sha256(origin_of(url).encode()).hexdigest()[:32]}.json"


def _paths(crawl: Crawl) -> list[str]:
    return [info.path for info in crawl.fs.list(_FOLDER) if info.path.endswith(".json") and "/." not in info.path]
