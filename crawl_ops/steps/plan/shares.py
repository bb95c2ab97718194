"""What each split may do with the room that its own URLs leave: whose new links it follows, and within which caps."""

from collections.abc import Iterator
from dataclasses import replace

from crawl_ops.batches.split import Share
from crawl_ops.crawldb.sites import LOAD_WHOLE
from crawl_ops.fetching.frontier import Claim
from crawl_ops.steps.plan.selection import Selection
from crawl_ops.storage.manifest import Manifest
from crawl_ops.urls.domains import is_address
from crawl_ops.urls.scope import twin_of


def followers_of(selection: Selection, *, twins: bool) -> dict[str, int]:
    """Choose the one split that may follow each host's links, and its `www.` twin's if nothing is due there."""
    followers, due = selection.last_splits(), set(selection.hosts)
    for host, split in list(followers.items()):
        if twins and not is_address(host) and twin_of(host) not in due and selection.is_exact:
            followers[twin_of(host)] = split
    return followers


def shares_of(
    counts: dict[int, int],
    size: int,
    pages_left: int | None,
    followers: dict[str, int],
    budgets: list[tuple[str, str, int]],
    *,
    new_hosts: bool,
) -> dict[int, Share]:
    """Share out the room. With `new_hosts`, a split may have a use for it though it follows no known host."""
    follow: dict[int, list[str]] = {index: [] for index in counts}
    for host, index in followers.items():
        follow[index].append(host)
    # What is left of a cap goes to one split, so that two cannot both spend it.
    left: dict[int, dict[str, int]] = {index: {} for index in counts}
    owner: dict[str, int] = {}
    for host, budget, room in budgets:
        if (index := followers.get(host, -1)) >= 0:
            left[index][budget] = room if owner.setdefault(budget, index) == index else 0
    spare = size * len(counts) if pages_left is None else pages_left - sum(counts.values())
    shares = {}
    for index, count in counts.items():
        extra = min(size - count, spare) if follow[index] or new_hosts else 0
        spare -= extra
        shares[index] = Share(count, count + extra, tuple(follow[index]) if extra else (), left[index] if extra else {})
    return shares


def with_claims(shares: dict[int, Share], master: Manifest, *, parallel: bool) -> Iterator[tuple[int, Share]]:
    """Share out the hosts that the crawl has never seen among those of one batch's splits that have room."""
    queue_by, size = master.settings.fetch.queue_by, master.settings.plan.split_size
    roomy = [index for index, share in shares.items() if share.room > share.size]
    if master.settings.scope.max_depth is not None or (parallel and queue_by == "ip"):
        # A page would take the depth of the quickest path to it, not the shortest; an address may be another split's.
        owners = []
    elif parallel:
        owners = roomy
    else:  # The first one with ample room, since it has some of every host's URLs.
        owners = sorted(roomy, key=lambda index: -min(shares[index].room - shares[index].size, size // 2))[:1]
    by_domain = (parallel and queue_by == "domain") or master.rows("sites") > LOAD_WHOLE
    for index, share in shares.items():
        claim = Claim(owners.index(index) if index in owners else None, max(1, len(owners)), by_domain)
        yield index, replace(share, claim=claim) if index in roomy else share
