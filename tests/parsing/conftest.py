import pytest

from crawl_ops.parsing.parse import Parser
from tests.support.folders import SHARED


@pytest.fixture
def conformance():
    folder = SHARED / "conformance"
    if not folder.is_dir():
        pytest.skip("needs the conformance data in ../shared")
    return folder


@pytest.fixture
def parse():
    def parse(body, content_type="text/html", headers=None, url="http://a.example/dir/page", sitemap=False, **options):
        body = body.encode() if isinstance(body, str) else body
        return Parser("JobStream", **options).parse(
            url, body, {"content-type": content_type, **(headers or {})}, sitemap
        )

    return parse
