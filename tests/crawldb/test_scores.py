"""A running fetch shares scores in Python and updatedb in SQL. On a tree they must agree."""

import random

import pytest

from tests.support.crawls import crawled, rows

A = "a.localhost"


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.servers
def test_a_fetch_that_follows_links_gives_the_scores_of_a_crawl_in_rounds(web, tmp_path, seed):
    chance = random.Random(seed)

    def grow(path, depth):
        children = [grow(f"{path}{depth}{n}/", depth + 1) for n in range(chance.randint(1, 3))] if depth < 3 else []
        outside = [web.url(f"out{n}.localhost") for n in range(chance.randrange(4))]
        excluded = [f"/private/{n}" for n in range(chance.randrange(3))]
        nofollow = '<link rel="next nofollow" href="/never">' * chance.randrange(2)
        return web.page(A, path, links=[*children, *outside, *excluded], head=nofollow)

    root, found = grow("/", 0), []
    for follow in (True, False):
        crawl = crawled(tmp_path / str(follow), root, settings={"fetch.follow": follow, "scope.exclude": "private"})
        found.append(dict(rows(crawl, "SELECT url, score FROM fetches")))
        assert found[-1] == pytest.approx(dict(rows(crawl, "SELECT url, score FROM crawldb")))
    assert found[0] == pytest.approx(found[1])
