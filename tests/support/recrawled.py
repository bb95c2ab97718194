"""Crawls that are made once, and copied by each test that harms them."""

from types import SimpleNamespace

import pytest

from crawl_ops.storage.crawl import Crawl
from tests.support.crawls import crawled, run
from tests.support.damage import A, copied, two_sites
from tests.support.web import Web


@pytest.fixture(scope="package")
def made(tmp_path_factory):
    """`first`: two sites, crawled. `second`: recrawled after a page changed, one went and one came."""
    with Web() as web:
        first = crawled(tmp_path_factory.mktemp("first") / "crawl", *two_sites(web))
        second = copied(first, tmp_path_factory.mktemp("second"))
        web.page(A, "/1", links=["/3", "/new"], text="Changed.")
        web.page(A, "/new")
        web.remove(A, "/3")
        assert len(run(second, adddays=50)) == 1
        yield SimpleNamespace(web=web, first=first, second=second)


@pytest.fixture
def crawl(made, tmp_path) -> Crawl:
    return copied(made.second, tmp_path)
