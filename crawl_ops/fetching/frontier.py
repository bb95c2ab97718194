"""Which new links a split with room left takes on."""

from collections.abc import Mapping, Set
from typing import TYPE_CHECKING

from crawl_ops.fetching.jobs import Found, Job
from crawl_ops.urls.key import host_of
from crawl_ops.urls.normalise import normalise
from crawl_ops.urls.scope import Scope

if TYPE_CHECKING:
    from crawl_ops.fetching.robots import Rules


class Frontier:
    def __init__(self, scope: Scope, hosts: Set[str], known: set[str], room: int, budgets: Mapping[str, int]) -> None:
        """`known`: every URL on `hosts` that has a record. `budgets`: the pages left under a site's or host's cap."""
        self.scope = scope
        self.hosts = hosts
        self.known = known
        self.room = room
        self._budgets = dict(budgets)

    def is_new(self, url: str) -> bool:
        return url not in self.known and host_of(url) in self.hosts

    def take(self, found: Found) -> Job | None:
        """Return a job for the link, or None if it is left to the merge."""
        return Job(*found) if self.room > 0 and self.is_new(found.url) and self.spend(found.url, found.site) else None

    def spend(self, url: str, site_url: str | None) -> bool:
        """Count a followed URL toward the limits; False if its page cap is reached."""
        if cap := self.scope.page_cap(host_of(url), self.scope.named(site_url)):
            if (left := self._budgets.get(cap.name, cap.limit)) <= 0:
                return False
            self._budgets[cap.name] = left - 1
        self.known.add(url)
        self.room -= 1
        return True


def admitted_redirect(
    scope: Scope, target: str, site: str | None, depth: int, hops: int, score: float, kind: str
) -> Found | None:
    """Admit a redirect's target, at the same depth. It starts with no score, unless it takes a seed's place."""
    joins = scope.admit(target, depth, site, hops=hops + 1, sitemap=kind != "page")
    if isinstance(joins, str):
        return None
    return Found(target, joins.url, depth, hops + 1, score if depth == 0 else 0.0, kind)


def named_sitemaps(rules: "Rules", origin: str, scope: Scope) -> list[str]:
    """Return the sitemaps that an origin's robots.txt names. They count as one hop from a seed."""
    urls = (normalise(text, f"{origin}/robots.txt") for text in rules.sitemaps)
    return [scope.limits.rules.rewrite(url) for url in urls if url]
