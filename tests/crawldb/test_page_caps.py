"""The plan keeps page caps in SQL, and a running fetch in Python."""

import pytest

from crawl_ops.crawldb.page_caps import PageCaps
from crawl_ops.crawldb.sites import load_scope
from crawl_ops.storage.database import database
from tests.support.crawls import rows, seeded


@pytest.mark.parametrize("host_cap", [None, 7])
@pytest.mark.parametrize("own_cap", ["", "\tmax_pages=3"])
def test_both_give_each_url_the_same_cap(tmp_path, host_cap, own_cap):
    (tmp_path / "seeds.txt").write_text(f"http://a.localhost/x/{own_cap}\nhttp://b.localhost/\n")
    crawl = seeded(tmp_path / "c", tmp_path / "seeds.txt", settings={"scope.max_pages_per_host": host_cap})
    records = rows(crawl, "SELECT host, site FROM crawldb")
    with database(crawl) as db:
        scope = load_scope(crawl, db, crawl.current(), [host for host, _ in records])
        in_python = [(host, *cap[1:]) for host, site in records if (cap := scope.page_cap(host, scope.named(site)))]
        assert sorted(PageCaps(crawl, db, crawl.current()).left()) == in_python
    assert len(in_python) == (2 if host_cap else 1 if own_cap else 0)
