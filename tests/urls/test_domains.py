import pytest

from crawl_ops.urls.domains import domain_of, is_address, is_localhost, registrable_domain
from tests.support.folders import SHARED

SUITE = SHARED / "conformance/publicsuffix/tests.txt"


@pytest.mark.skipif(not SUITE.exists(), reason="needs ../shared/conformance")
def test_the_public_suffix_suite_passes():
    lines = SUITE.read_text("utf-8").splitlines()
    cases = [line.split() for line in lines if line and not line.startswith("//")]
    assert len(cases) == 78
    assert [host for host, domain in cases if (registrable_domain(host) or "null") != domain] == []


@pytest.mark.parametrize(
    ("host", "domain", "address", "local"),
    [
        ("www.shop.co.uk", "shop.co.uk", False, False),
        ("docs.me.github.io", "me.github.io", False, False),
        ("co.uk", "co.uk", False, False),
        ("a.b.localhost", "b.localhost", False, True),
        ("localhost", "localhost", False, True),
        ("localhost.a.example", "a.example", False, False),
        ("notlocalhost", "notlocalhost", False, False),
        ("127.0.0.1", "127.0.0.1", True, False),
        ("[::1]", "[::1]", True, False),
    ],
)
def test_kinds_of_host(host, domain, address, local):
    assert (domain_of(host), is_address(host), is_localhost(host)) == (domain, address, local)
