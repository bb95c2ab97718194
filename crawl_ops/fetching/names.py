"""Host names to addresses and to politeness queues. These calls wait for DNS; the transfer loop has `lookups.py`."""

import socket
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from crawl_ops.urls.domains import domain_of, is_address, is_localhost

_LOOKUPS_AT_ONCE = 64


class Lookup(NamedTuple):
    addresses: list[str]
    """In the order in which to try them."""
    is_unanswered: bool = False
    """No resolver said whether the name exists."""


def pinned_addresses(resolve: Iterable[str]) -> dict[str, str]:
    """Return `fetch.resolve` as a mapping from host to address."""
    return {host: address.strip("[]") for host, _, address in (pin.split(":", 2) for pin in resolve)}


def fixed_address(host: str, pinned: Mapping[str, str]) -> str | None:
    """Return the address of a host that needs no DNS."""
    if host in pinned or is_address(host):
        return pinned.get(host, host).strip("[]")
    return "127.0.0.1" if is_localhost(host) else None


def look_up(host: str) -> Lookup:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        return Lookup([], isinstance(error, OSError) and error.errno == socket.EAI_AGAIN)
    return Lookup(list(dict.fromkeys(str(each[4][0]) for each in found)))


def queue_name(host: str, by: str, addresses: Iterable[str] = ()) -> str:
    """Return the name of a host's group, `by` host, domain or ip."""
    return min(addresses, default=host) if by == "ip" else domain_of(host) if by == "domain" else host


def queue_names(hosts: Iterable[str], by: str, resolve: Iterable[str] = ()) -> dict[str, str]:
    """Return each host's `queue_name`, looking up many at a time."""
    if by != "ip":
        return {host: queue_name(host, by) for host in hosts}
    pinned, distinct = pinned_addresses(resolve), list(dict.fromkeys(hosts))

    def by_address(host: str) -> str:
        return fixed_address(host, pinned) or queue_name(host, by, look_up(host).addresses)

    with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as pool:
        return dict(zip(distinct, pool.map(by_address, distinct), strict=True))
