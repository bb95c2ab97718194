"""Tell our own trouble from a site's: a proxy that is down or refuses us, or a machine with no network."""

import errno
import time
from collections.abc import Callable
from ipaddress import ip_address
from socket import AF_INET, AF_INET6
from urllib.parse import urlsplit

import pycurl

from crawl_ops.errors import NetworkError

PROXY_REFUSES = 407
_NO_SITE = "http://jobstream.invalid/"
"""A proxy that works answers this with an error of its own, and no site is asked."""


class ProxyCheck:
    """Asks the proxy itself when a failure may be its own, since a site can answer 407 or hang up too."""

    def __init__(self, proxy: str, new_curl: Callable[[], pycurl.Curl]) -> None:
        self._name = urlsplit(proxy if "://" in proxy else f"//{proxy}").netloc.rpartition("@")[2]
        self._new_curl = new_curl
        self._worked_at = 0.0

    def ended(self, started: float, status: int) -> None:
        """Take in a request's status, or 0, and raise NetworkError if the proxy is at fault."""
        if status and status != PROXY_REFUSES:
            self._worked_at = time.monotonic()
        elif self._worked_at < started:  # Nothing else is getting through, so the loop may as well wait.
            self._ask()
            self._worked_at = time.monotonic()

    def _ask(self) -> None:
        curl, cause = self._new_curl(), None
        try:
            curl.setopt(pycurl.URL, _NO_SITE)
            curl.setopt(pycurl.WRITEFUNCTION, len)
            curl.perform()
        except pycurl.error as error:
            cause = f"does not answer ({error.args[-1]})"
        if curl.getinfo(pycurl.RESPONSE_CODE) == PROXY_REFUSES:
            cause = "asks for credentials, or refuses those it was given (HTTP 407)"
        curl.close()
        if cause:
            raise NetworkError(f"the proxy {self._name} {cause}. Check it and fetch.proxy")


def check_network(connect_errno: int) -> None:
    """Raise NetworkError if a connection failed for want of any network. One site may lack only a route, as to IPv6."""
    if connect_errno not in (errno.ENETUNREACH, errno.ENETDOWN):
        return
    import psutil

    is_up = {name for name, status in psutil.net_if_stats().items() if status.isup}
    own = (each for name, all_ in psutil.net_if_addrs().items() if name in is_up for each in all_)
    addresses = (ip_address(each.address.partition("%")[0]) for each in own if each.family in (AF_INET, AF_INET6))
    if all(address.is_loopback or address.is_link_local for address in addresses):
        raise NetworkError("this machine has no network. Connect it")
