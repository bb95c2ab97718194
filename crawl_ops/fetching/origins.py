"""Each origin's robots.txt in a fetch: asking for it, keeping it, and what becomes of the jobs that wait for it."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from crawl_ops.fetching import robots
from crawl_ops.fetching.answers import DEAD_AFTER
from crawl_ops.fetching.cookies import keep_cookies
from crawl_ops.fetching.frontier import named_sitemaps
from crawl_ops.fetching.hosts import Hosts, Origin
from crawl_ops.fetching.jobs import Found, Job, RedirectChain, parse_head
from crawl_ops.fetching.recorder import Recorder
from crawl_ops.fetching.redirects import location
from crawl_ops.fetching.rulebook import RuleBook
from crawl_ops.fetching.transport import Response
from crawl_ops.parsing.codings import decode_body
from crawl_ops.settings.durations import DAY
from crawl_ops.storage.host_state import Robots
from crawl_ops.storage.statuses import REDIRECTS, Outcome
from crawl_ops.urls.key import host_of, origin_of
from crawl_ops.urls.scope import Scope

if TYPE_CHECKING:
    from crawl_ops.settings.model import Settings

_REDIRECTS = 5


class Origins:
    def __init__(self, settings: "Settings", hosts: Hosts, scope: Scope, recorder: Recorder, rules: RuleBook) -> None:
        self._agent, self._reads_sitemaps = settings.agent.name, settings.sitemaps.from_robots
        self._hosts, self._scope, self._recorder, self._queues = hosts, scope, recorder, recorder.queues
        self._by_name: dict[str, Origin] = {}
        self.rules = rules
        self.on_sitemaps: Callable[[Iterable[Found]], None] = lambda sitemaps: None

    def of(self, url: str) -> Origin:
        name = origin_of(url)
        if (origin := self._by_name.get(name)) is None:
            host = self._hosts.get(host_of(url))
            origin = self._by_name[name] = Origin(name, host)
            host.origins.append(origin)
            saved = host.state.robots.get(name)
            if saved and saved.expires > time.time() and robots.is_for(saved.rules, self._agent):
                self._use(origin, saved.rules)
        return origin

    def wait(self, job: Job, origin: Origin) -> None:
        """Keep a job until its robots.txt has been read, and ask for that."""
        if origin.waiting is None:
            origin.waiting = []
            self._recorder.queue_first(Job(f"{origin.name}/robots.txt", job.site, robots_of=origin.name))
        if job.errand and origin.unreachable:
            self._recorder.record(job, Outcome.DEFERRED, origin.unreachable)
        else:
            origin.waiting.append(job)

    def answered(self, job: Job, outcome: Outcome, response: Response) -> None:
        """Take in a robots.txt. A 4xx, or a redirect to nowhere, means no rules (RFC 9309, section 2.3.1)."""
        trail = (*(job.chain.trail if job.chain else ()), job.request_url)
        fields, text = parse_head(response.head), ""
        if outcome in REDIRECTS and len(trail) <= _REDIRECTS and (sent := location(response.head, trail[-1])):
            cookies = keep_cookies(job.cookies, trail[-1], fields)
            return self._recorder.queue_first(replace(job, chain=RedirectChain(trail, sent, cookies), tries=0))
        if outcome is Outcome.FETCHED:
            decoded = decode_body(response.body, dict(fields).get("content-encoding", ""), robots.MAX_BYTES + 1)
            if decoded.incomplete and not response.over_limit:
                return self.unreachable(job, "its compressed body is damaged")
            text = robots.applicable(robots.decode(decoded.body), self._agent)
        origin = self.of(job.url)
        state, now = origin.host.state, time.time()
        state.robots = {name: kept for name, kept in state.robots.items() if kept.expires > now}
        if not state.robots:
            state.crawl_delay = None
        state.robots[origin.name] = Robots(robots.to_keep(text), now + DAY)
        self._use(origin, text)
        self._hosts.changed(origin.host, urgent=state.crawl_delay is not None)
        self.release(origin)

    def release(self, origin: Origin) -> None:
        self._queues.push_front(origin.host.queue, origin.waiting or ())
        origin.waiting = None

    def unreachable(self, job: Job, error: str) -> None:
        origin = self.of(job.url)
        origin.unreachable = f"robots.txt is unreachable: {error}"
        self._queues.push_front(origin.host.queue, [job for job in origin.waiting or () if job.errand])
        origin.waiting = [job for job in origin.waiting or () if not job.errand]

    def finish(self) -> None:
        """Settle the jobs whose robots.txt is unreachable, and block their hosts unless another origin works."""
        for origin in list(self._by_name.values()):
            if not (origin.waiting and (reason := origin.unreachable)):
                continue
            host, outcome = origin.host, Outcome.RETRY
            others = (kept for name, kept in host.state.robots.items() if name != origin.name)
            if host.closed or not any(kept.expires > time.time() for kept in others):
                host.give_up(reason)
                self._hosts.changed(host)
                is_dead = host.state.failures >= DEAD_AFTER and not host.state.asked
                is_held = self._recorder.inquiries.hold_if_stored(host, f"{origin.name}/", reason)
                outcome = Outcome.GONE if is_dead and not is_held else Outcome.DEFERRED
            for job in origin.waiting:
                self._recorder.record(job, outcome, reason)

    def _use(self, origin: Origin, text: str) -> None:
        origin.rules = self.rules.add(text)
        general = robots.Rules(robots.without_paths(text), self._agent)
        self._hosts.obey_crawl_delay(origin.host, general.crawl_delay)
        if origin.host.closed:
            self._hosts.changed(origin.host)
        if self._reads_sitemaps and general.sitemaps:
            self.on_sitemaps(named_sitemaps(general, origin.name, self._scope))
