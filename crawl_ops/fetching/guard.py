"""The address guard: a crawled page must not lead the crawler into a private network."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from crawl_ops.urls.scope import Site

_NAT64 = ip_network("64:ff9b::/96")
_NOT_ROUTED = (ip_network("::/96"), ip_network("64:ff9b:1::/48"), ip_network("fec0::/10"))


def is_public(text: str) -> bool:
    address = _unwrapped(text)
    return address.is_global and not address.is_multicast and not any(address in net for net in _NOT_ROUTED)


def _unwrapped(text: str) -> IPv4Address | IPv6Address:
    """Return the IPv4 address that an IPv6 one stands for, if any."""
    address = ip_address(text.strip("[]").partition("%")[0])
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            return IPv4Address(int(address) & 0xFFFFFFFF)
        return address.ipv4_mapped or address.sixtofour or address
    return address


class Guard:
    def __init__(self, allow_private: bool | Iterable[str], pinned: Iterable[str] = ()) -> None:
        self._everything = allow_private is True
        self._hosts = set(pinned)
        self._ranges = []
        for entry in () if isinstance(allow_private, bool) else allow_private:
            try:
                self._ranges.append(ip_network(entry.strip("[]")))
            except ValueError:
                self._hosts.add(entry)

    def trusts(self, host: str, site: Site | None) -> bool:
        """Tell whether the host may have any address."""
        return self._everything or host in self._hosts or (site is not None and site.names_private(host))

    def allows(self, address: str) -> bool:
        return is_public(address) or any(_unwrapped(address) in allowed for allowed in self._ranges)


def refusal(address: str) -> str:
    return f"{address} is not a public address (see scope.allow_private)"
