"""What to do with each job and each response. The loop that drives it is in loop.py."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from crawl_ops.fetching import robots
from crawl_ops.fetching.answers import DEAD_AFTER, Failed, after_failure, outcome_of
from crawl_ops.fetching.cookies import keep_cookies, with_cookies
from crawl_ops.fetching.frontier import Frontier, admitted_redirect, named_sitemaps
from crawl_ops.fetching.guard import Guard, refusal
from crawl_ops.fetching.hosts import Host, Hosts, Origin
from crawl_ops.fetching.inquiries import Doubt
from crawl_ops.fetching.jobs import Found, Job, RedirectChain, body_limit, parse_head
from crawl_ops.fetching.names import addresses
from crawl_ops.fetching.queues import Queue
from crawl_ops.fetching.recorder import Recorder
from crawl_ops.fetching.redirects import location
from crawl_ops.fetching.retry_after import retry_after
from crawl_ops.fetching.signs import sign_of_redirect
from crawl_ops.fetching.transport import Failure, Request, Response, Transport
from crawl_ops.parsing.codings import decode_body
from crawl_ops.settings.durations import DAY
from crawl_ops.storage.host_state import Robots
from crawl_ops.storage.statuses import REDIRECTS, Outcome, Reason
from crawl_ops.urls.key import host_of, origin_of
from crawl_ops.urls.refusal import Refusal

if TYPE_CHECKING:
    from crawl_ops.settings.model import Settings

_ROBOTS_REDIRECTS = 5
_REFUSAL_CODES = {Refusal.OUT_OF_SCOPE: Reason.OUT_OF_SCOPE, Refusal.TOO_DEEP: Reason.TOO_DEEP}


class Fetcher:
    def __init__(
        self,
        settings: "Settings",
        hosts: Hosts,
        frontier: Frontier,
        guard: Guard,
        transport: Transport,
        recorder: Recorder,
        *,
        proxied: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """`proxied`: behind a proxy, the addresses that the hosts have when looked up here."""
        self._settings = settings
        self._limits = settings.fetch
        self._hosts = hosts
        self._frontier = frontier
        self._scope = frontier.scope
        self._guard = guard
        self._transport = transport
        self._recorder, self._record = recorder, recorder.record
        self._proxied = proxied
        self._origins: dict[str, Origin] = {}
        self.queues = recorder.queues

    def add(self, job: Job) -> None:
        self._recorder.unsettled += 1
        self.queues.push(self._origin(job.request_url).host.queue, job)

    def add_listed(self, job: Job) -> None:
        """Add a job of the fetch list, unless the settings have come to rule it out."""
        joins = self._scope.admit(job.url, job.depth, job.site, hops=job.hops, sitemap=job.kind != "page")
        if isinstance(joins, Refusal):
            self._recorder.unsettled += 1
            return self._record(job, Outcome.SKIPPED, str(joins), code=_REFUSAL_CODES.get(joins))
        job.site = joins.url
        self.add(job)

    def follow(self, links: Iterable[Found]) -> None:
        for found in links:
            if job := self._frontier.take(found):
                self.add(job)

    def dispatch(self, queue: Queue, now: float) -> None:
        """Start the first job of a queue whose time has come, or settle it without a request."""
        job = queue.pop()
        origin = self._origin(job.request_url)
        host = origin.host
        if job.robots_of and host.closed:
            self._robots_unreachable(job, host.closed)
        elif job.robots_of:
            self._request(job, origin, now)
        elif host.closed:
            self._record(job, Outcome.DEFERRED, host.closed)
        elif origin.rules is None:
            self._wait_for_robots(job, origin)
        elif not (job.logs_in or origin.rules.allows(job.request_url)):
            self._record(job, Outcome.GONE, "disallowed by robots.txt", code=Reason.DISALLOWED)
        elif host.is_new and (host.keeps_cookies or host.state.held_since) and not job.errand:
            host.is_new = False
            queue.jobs.appendleft(job)
            self._recorder.inquiries.prepare(host, job)
        else:
            self._request(job, origin, now)
        self.queues.offer(queue)

    def pause_pages(self) -> None:
        """Let only errands start from now on."""
        for host in self._hosts.by_name.values():
            self.queues.pause(host.queue)

    def _completed(self, job: Job, host: Host, response: Response) -> None:
        self.queues.ended(host.queue, time.monotonic())
        host.state.last_request = time.time()
        self._hosts.changed(host)
        if host.keeps_cookies and response.head:
            host.jar = keep_cookies(host.jar, job.request_url, parse_head(response.head))
        if response.failure is Failure.GUARD:
            self._refused(job, host, response.error or "")
        elif not job.robots_of and host.refuses(response):
            self._failed(job, host, response)
        elif response.status is not None and response.status < 500 and response.status != 429:
            self._answered(job, host, response)
        else:
            self._failed(job, host, response)

    def finish(self, *, aborted: bool) -> None:
        """Give a reason to the jobs whose host or robots.txt could not be had. The others simply stay due."""
        self._recorder.inquiries.abort()
        for host in self._hosts.by_name.values():
            if host.queue.active:
                host.state.last_request = time.time()
                self._hosts.changed(host)
            for origin in host.origins:
                if origin.unreachable and origin.waiting:
                    self._without_robots(origin, origin.unreachable, origin.waiting)
        for queue in () if aborted else {host.queue for host in self._hosts.by_name.values()}:
            for job in queue.jobs:
                if not job.robots_of and (reason := self._origin(job.request_url).host.closed):
                    self._record(job, Outcome.DEFERRED, reason)

    def _origin(self, url: str) -> Origin:
        name = origin_of(url)
        if (origin := self._origins.get(name)) is None:
            host = self._hosts.get(host_of(url))
            origin = self._origins[name] = Origin(name, host)
            host.origins.append(origin)
            if (saved := host.state.robots.get(name)) and saved.expires > time.time():
                self._use_robots(origin, saved.rules)
        return origin

    def _request(self, job: Job, origin: Origin, now: float) -> None:
        host, url = origin.host, job.request_url
        name = host.state.host
        trusted = self._guard.trusts(name, self._scope.named(job.site))
        if self._proxied is not None and not trusted and (address := self._private_behind_proxy(name)):
            return self._refused(job, host, refusal(address))
        headers, jar = host.headers, host.jar
        if (jar or headers is not self._hosts.common_headers) and self._scope.is_downgrade(url):
            headers, jar = self._hosts.common_headers, None  # A host's own may hold secrets.
        if jar or job.cookies:
            headers = with_cookies(headers, url, [job.cookies, jar])
        if job.form:
            headers = [*headers, f"Referer: {job.url}", f"Origin: {origin_of(job.url)}"]
        if job.etag:
            headers = [*headers, f"If-None-Match: {job.etag}"]
        if job.last_modified:
            headers = [*headers, f"If-Modified-Since: {job.last_modified}"]
        limit = robots.MAX_BYTES if job.robots_of else body_limit(job.kind, self._limits.max_bytes)
        self.queues.started(host.queue, now)
        job.session = host.session.logins if host.session else 0
        may_resend = not (host.queue.delay or job.form)
        request = Request(url, headers, limit, trusted or self._proxied is not None, may_resend, job.form)
        self._transport.start(request, partial(self._completed, job, host))

    def _private_behind_proxy(self, name: str) -> str | None:
        found = (self._proxied or {}).get(name)
        return next(
            (a for a in (addresses([name], {})[name] if found is None else found) if not self._guard.allows(a)), None
        )

    def _refused(self, job: Job, host: Host, reason: str) -> None:
        if job.robots_of and host_of(job.url) != host.state.host:
            return self._robots_unreachable(job, f"it redirects to {host.state.host}, and {reason}")
        host.block(reason, DAY)
        self._hosts.changed(host)
        if job.robots_of:
            self._release(self._origins[job.robots_of])
        else:
            self._record(job, Outcome.DEFERRED, reason)

    def _answered(self, job: Job, host: Host, response: Response) -> None:
        """Act on an answer that shows the server to be well, whatever it says of the page."""
        assert response.status is not None
        outcome = outcome_of(response.status)
        if response.failure and outcome is Outcome.FETCHED:
            return self._failed(job, host, response)
        if not job.robots_of and (pause := host.answered(response.wait)):
            host.queue.hold(time.monotonic() + host.queue.delay + pause)
        if job.robots_of:
            self._robots_answered(job, outcome, response)
        elif outcome in REDIRECTS and not job.errand:
            self._redirected(job, host, outcome, response)
        elif outcome is Outcome.NOTMODIFIED and not job.has_copy:
            self._record(job, Outcome.RETRY, "HTTP 304 to an unconditional request", response)
        else:
            self._record(job, outcome, f"HTTP {response.status}" if response.status >= 400 else None, response)

    def _failed(self, job: Job, host: Host, response: Response) -> None:
        status = response.status
        error = f"HTTP {status}" if status and status >= 400 else response.error or "no answer"
        asked = retry_after(dict(parse_head(response.head)).get("retry-after"), time.time())
        failed = Failed(status, response.failure, bool(response.body), asked, job.tries)
        then = after_failure(failed, host.failed(failed, response.elapsed), self._limits.retries, self._limits.max_wait)
        if then.asked_wait is not None:
            host.block(f"{error} with Retry-After", then.asked_wait, asked=True, closes=then.closes_host)
            self._hosts.changed(host, urgent=True)
        if then.gives_up:
            host.give_up(error)
        host.queue.hold(time.monotonic() + then.pause)
        if not job.robots_of:
            self._record(job, then.outcome, host.closed if then.outcome is Outcome.DEFERRED else error, response)
        if then.outcome is Outcome.INTERIM:
            job.tries += 1
            self.queues.push_front(host.queue, [job])
        elif job.robots_of:
            self._robots_unreachable(job, error)

    def _redirected(self, job: Job, host: Host, outcome: Outcome, response: Response) -> None:
        sent = location(response.head, job.request_url)
        if sent is None:
            return self._record(job, Outcome.RETRY, f"HTTP {response.status} without a usable Location", response)
        target = self._scope.limits.rules.rewrite(sent)
        trail = (*(job.chain.trail if job.chain else ()), job.url)
        cookies = keep_cookies(job.cookies, job.request_url, parse_head(response.head))
        passing = bool(job.chain and job.chain.passing_through)
        own = (*(job.chain.own if job.chain else ()), *([] if passing else [job]))
        chain = RedirectChain(trail, sent, None if host.session else cookies, own)  # A session's stay with its host.
        may_go_on = len(trail) <= self._limits.max_redirects
        # The same URL may answer differently with the cookie, or with the parameters that its key leaves out.
        if target == job.url and may_go_on and trail.count(target) < 3 and (cookies or sent != job.request_url):
            self._record(job, Outcome.INTERIM, None, response, target)
            chain.passing_through = passing
            return self._recorder.queue_first(replace(job, chain=chain, tries=0))
        follow = partial(self._follow_redirect, job, outcome, response, target, chain, bool(cookies) and may_go_on)
        sign = sign_of_redirect(job.url, target, outcome is Outcome.REDIR_PERM)
        inquiries = self._recorder.inquiries
        if sign and not passing and (inquiries.guards(job, host) or (host.session and sign.is_bad)):
            inquiries.doubt(host, Doubt(job, sign, job.attempt(outcome, None, response), follow))
        else:
            follow()

    def _follow_redirect(
        self, job: Job, outcome: Outcome, response: Response, target: str, chain: RedirectChain, sets_cookies: bool
    ) -> None:
        found = admitted_redirect(self._scope, target, job.site, job.depth, job.hops, job.score, job.kind)
        hop = self._frontier.take(found) if found else None
        may_bounce = sets_cookies and chain.trail.count(target) < 2 and host_of(target) in self._hosts.by_name
        if found and not hop and may_bounce:
            hop = self._cookie_bounce(found, chain)
        looping = target in chain.trail and not hop
        self._record(job, outcome, "redirect loop" if looping else None, response, target)
        if hop:
            hop.chain = chain
            self._recorder.unsettled += 1
            self._recorder.queue_first(hop)

    def _cookie_bounce(self, found: Found, chain: RedirectChain) -> Job:
        """Make a hop to a URL that is not this split's. It is recorded only if the chain has been there."""
        if earlier := next((job for job in chain.own if job.url == found.url), None):
            return replace(earlier, tries=0)
        chain.passing_through = True
        return Job(*found)

    def _wait_for_robots(self, job: Job, origin: Origin) -> None:
        if origin.waiting is None:
            origin.waiting = []
            self._recorder.queue_first(Job(f"{origin.name}/robots.txt", job.site, robots_of=origin.name))
        if job.errand and origin.unreachable:
            self._record(job, Outcome.DEFERRED, origin.unreachable)
        else:
            origin.waiting.append(job)

    def _robots_answered(self, job: Job, outcome: Outcome, response: Response) -> None:
        """Take in a robots.txt. A 4xx, or a redirect to nowhere, means no rules (RFC 9309, section 2.3.1)."""
        trail = (*(job.chain.trail if job.chain else ()), job.request_url)
        fields, text = parse_head(response.head), ""
        if outcome in REDIRECTS and len(trail) <= _ROBOTS_REDIRECTS and (sent := location(response.head, trail[-1])):
            cookies = keep_cookies(job.cookies, trail[-1], fields)
            return self._recorder.queue_first(replace(job, chain=RedirectChain(trail, sent, cookies), tries=0))
        if outcome is Outcome.FETCHED:
            decoded = decode_body(response.body, dict(fields).get("content-encoding", ""), robots.MAX_BYTES + 1)
            if decoded.incomplete and not response.over_limit:
                return self._robots_unreachable(job, "its compressed body is damaged")
            text = robots.decode(decoded.body)
        origin = self._origins[job.robots_of or ""]
        state = origin.host.state
        state.robots = {name: kept for name, kept in state.robots.items() if kept.expires > time.time()}
        if not state.robots:
            state.crawl_delay = None
        state.robots[origin.name] = Robots(text, time.time() + DAY)
        self._use_robots(origin, text)
        self._hosts.changed(origin.host, urgent=state.crawl_delay is not None)
        self._release(origin)

    def _use_robots(self, origin: Origin, text: str) -> None:
        origin.rules = robots.Rules(text, self._settings.agent.name)
        self._hosts.obey_crawl_delay(origin.host, origin.rules.crawl_delay)
        if origin.host.closed:
            self._hosts.changed(origin.host)
        if self._settings.sitemaps.from_robots:
            for url in named_sitemaps(origin.rules, origin.name, self._scope):
                if not isinstance(site := self._scope.admit(url, 1, sitemap=True), str):
                    self.follow([Found(url, site.url, 1, 0, 0.0, "sitemap")])

    def _release(self, origin: Origin) -> None:
        self.queues.push_front(origin.host.queue, origin.waiting or ())
        origin.waiting = None

    def _robots_unreachable(self, job: Job, error: str) -> None:
        origin = self._origins[job.robots_of or ""]
        origin.unreachable = f"robots.txt is unreachable: {error}"
        self.queues.push_front(origin.host.queue, [job for job in origin.waiting or () if job.errand])
        origin.waiting = [job for job in origin.waiting or () if not job.errand]

    def _without_robots(self, origin: Origin, reason: str, jobs: Iterable[Job]) -> None:
        """Settle the jobs whose robots.txt is unreachable, and block the host unless another origin works."""
        host, outcome = origin.host, Outcome.RETRY
        others = (kept for name, kept in host.state.robots.items() if name != origin.name)
        if host.closed or not any(kept.expires > time.time() for kept in others):
            host.give_up(reason)
            self._hosts.changed(host)
            is_dead = host.state.failures >= DEAD_AFTER and not host.state.asked
            is_held = self._recorder.inquiries.hold_if_stored(host, f"{origin.name}/", reason)
            outcome = Outcome.GONE if is_dead and not is_held else Outcome.DEFERRED
        for job in jobs:
            self._record(job, outcome, reason)
