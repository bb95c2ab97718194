"""Complete the certificate chain of a server that omits its intermediates, as browsers do (RFC 5280, 4.2.2.1).

What is fetched is never a trust anchor. It is used only where it leads to a root that the crawl trusts already, and
libcurl then verifies the whole chain again.
"""

import warnings
from contextlib import suppress
from functools import cached_property
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7
from cryptography.x509.oid import AuthorityInformationAccessOID
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError

from crawl_ops.fetching.errands import Errand, visit
from crawl_ops.fetching.jobs import Job
from crawl_ops.storage.statuses import Outcome
from crawl_ops.urls.domains import is_address
from crawl_ops.urls.key import host_of
from crawl_ops.urls.normalise import normalise

_MOST_MISSING = 2
_UNREADABLE = (ValueError, x509.ExtensionNotFound, x509.DuplicateExtension, x509.InvalidVersion)


class Issuers:
    def __init__(self, authorities: str) -> None:
        self._authorities = authorities
        self._fetched: dict[str, list[x509.Certificate]] = {}

    def complete(self, origin: str, site: str | None) -> Errand[bytes | None]:
        """Return, as PEM, the issuers from an origin's own certificate up to a trusted root."""
        reply = yield Job(f"{origin}/", site, is_certificate=True, handshake_only=True)
        host, known = host_of(origin), _certificates(reply.response.body) if reply.response else []
        for _ in range(_MOST_MISSING):
            if not (url := known and _issuer_url(known[-1])):
                break
            if url not in self._fetched:
                reply = yield from visit(Job(url, site, is_certificate=True), lambda reply, target: True)
                is_whole = reply.response and reply.outcome is Outcome.FETCHED
                self._fetched[url] = _certificates(reply.response.body) if reply.response and is_whole else []
            if not self._fetched[url]:
                break
            known += self._fetched[url]
            with suppress(VerificationError, ValueError):
                name = x509.IPAddress(ip_address(host.strip("[]"))) if is_address(host) else x509.DNSName(host)
                chain = PolicyBuilder().store(self._roots).build_server_verifier(name).verify(known[0], known[1:])
                return b"".join(issuer.public_bytes(Encoding.PEM) for issuer in chain[1:])
        return None

    @cached_property
    def _roots(self) -> Store:
        return Store(_certificates(Path(self._authorities).read_bytes()))


def _issuer_url(certificate: x509.Certificate) -> str | None:
    with suppress(*_UNREADABLE):
        for access in certificate.extensions.get_extension_for_class(x509.AuthorityInformationAccess).value:
            is_issuer = access.access_method == AuthorityInformationAccessOID.CA_ISSUERS
            is_url = isinstance(access.access_location, x509.UniformResourceIdentifier)
            # One served by https could lack its own issuer in turn.
            if is_issuer and is_url and (url := normalise(access.access_location.value) or "").startswith("http:"):
                return url
    return None


def _certificates(data: bytes) -> list[x509.Certificate]:
    """Read any of the forms that authorities publish: DER, PEM or PKCS #7."""
    with warnings.catch_warnings(action="ignore"):  # Of old roots with odd serial numbers.
        with suppress(*_UNREADABLE):
            return [x509.load_der_x509_certificate(data)]
        for read in (x509.load_pem_x509_certificates, pkcs7.load_der_pkcs7_certificates):
            with suppress(*_UNREADABLE):
                return read(data)
    return []
