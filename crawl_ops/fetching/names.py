"""Host names to addresses and to politeness queues, outside the transfer loop."""

import socket
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from crawl_ops.urls.domains import domain_of, is_address, is_localhost

_LOOKUPS_AT_ONCE = 64


def pinned_addresses(resolve: Iterable[str]) -> dict[str, str]:
    """Return `fetch.resolve` as a mapping from host to address."""
    return {host: address.strip("[]") for host, _, address in (pin.split(":", 2) for pin in resolve)}


def addresses(hosts: Iterable[str], pinned: Mapping[str, str]) -> dict[str, list[str]]:
    """Look up each host's addresses, many at a time. They are sorted, and none where the look-up fails."""

    def look_up(host: str) -> list[str]:
        if host in pinned or is_address(host):
            return [pinned.get(host, host).strip("[]")]
        if is_localhost(host):
            return ["127.0.0.1"]
        try:
            return sorted({str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)})
        except (OSError, UnicodeError):
            return []

    distinct = list(dict.fromkeys(hosts))
    with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as pool:
        return dict(zip(distinct, pool.map(look_up, distinct), strict=True))


def queue_names(hosts: Iterable[str], by: str, resolve: Iterable[str] = ()) -> dict[str, str]:
    """Return the name of each host's group, `by` host, domain or ip."""
    if by == "ip":
        found = addresses(hosts, pinned_addresses(resolve))
        return {host: each[0] if each else host for host, each in found.items()}
    return {host: domain_of(host) if by == "domain" else host for host in hosts}
