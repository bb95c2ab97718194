"""Logging in by a form. The fields and the session's cookies go to the one host, and are never stored or logged."""

from typing import TYPE_CHECKING
from urllib.parse import urlencode

from crawl_ops.fetching.errands import Errand, Reply, visit
from crawl_ops.fetching.jobs import Job, RedirectChain, parse_head
from crawl_ops.parsing.codings import decode_body
from crawl_ops.settings.secrets import expand
from crawl_ops.storage.statuses import Outcome
from crawl_ops.urls.key import host_of
from crawl_ops.urls.normalise import normalise

if TYPE_CHECKING:
    from turbohtml import Document

    from crawl_ops.settings.model import LoginSettings

MAX_BYTES = 2**20


class LoginError(Exception):
    """Says why a login failed, in words that hold no secret."""

    def __init__(self, words: str, *, is_outage: bool = False) -> None:
        super().__init__(words)
        self.is_outage = is_outage


class Session:
    def __init__(self, login: "LoginSettings") -> None:
        self._url, self._check = login.url, login.check
        self._fields = {name: expand(value) for name, value in login.fields.items()}
        self._proof: str | None = None
        """A page that shows whether the session lasts."""
        self.logins = 0

    def log_in(self, page: Job) -> Errand[None]:
        """Read the form, post it, and check the answer. `page` is any of the site's. Raises LoginError."""
        from crawl_ops.parsing.forms import filled_in

        url = normalise(self._url, page.url) or self._url
        if not _may_go(page.url, url):
            raise LoginError("login.url is plain http on a site that is crawled by https")
        reply = yield from _visit(page, url)
        shown_at = reply.job.request_url
        if (form := filled_in(_page(reply), shown_at, self._fields)) is None:
            raise LoginError(f"{url} has no form with the fields {', '.join(self._fields)}")
        if not _may_go(shown_at, form.action):
            raise LoginError(
                f"the form posts to {form.action.partition('?')[0]}, where this host's credentials do not go"
            )
        reply = yield from _visit(page, shown_at, form.action, urlencode(form.values).encode())
        if not self._is_inside(_page(reply)):
            raise LoginError("the answer lacks the text of login.check" if self._check else "the form came back")
        self._proof = page.url if reply.job.form else reply.job.request_url
        self.logins += 1

    def renew(self, page: Job) -> Errand[None]:
        """Log in again if the session has ended. Raises LoginError."""
        reply = yield from _visit(page, self._proof or page.url)
        if reply.outcome is not Outcome.FETCHED or not self._is_inside(_page(reply)):
            yield from self.log_in(page)

    def _is_inside(self, page: "Document") -> bool:
        from crawl_ops.parsing.forms import has_password_field, shows

        return shows(self._check, page.html.encode(), page.text) if self._check else not has_password_field(page)


def _may_go(source: str, target: str) -> bool:
    return host_of(target) == host_of(source) and (target.startswith("https:") or source.startswith("http:"))


def _visit(page: Job, url: str, action: str | None = None, form: bytes | None = None) -> Errand[Reply]:
    # The attempt is stored under the job's URL, so that is given no query: it may hold a token.
    job = Job(url.partition("?")[0], page.site, chain=RedirectChain((), action or url), logs_in=True, form=form)
    return visit(job, lambda reply, target: _may_go(reply.job.request_url, target))


def _page(reply: Reply) -> "Document":
    from crawl_ops.parsing.tree import tree_of

    response, url = reply.response, reply.job.url
    if reply.target:
        raise LoginError(f"{url} redirects to {reply.target.partition('?')[0]}")
    # Some servers send the form itself with 401 or 403.
    if not response or not (reply.outcome is Outcome.FETCHED or (response.status in (401, 403) and not reply.job.form)):
        is_outage = not response or (response.status or 500) >= 429
        raise LoginError(f"{url} answers {reply.error or reply.outcome}", is_outage=is_outage)
    body = decode_body(response.body, dict(parse_head(response.head)).get("content-encoding", ""), MAX_BYTES).body
    return tree_of(body)
