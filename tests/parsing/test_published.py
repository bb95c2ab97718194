from datetime import UTC, datetime

import pytest

HEAD = "<title>Big news</title><h1>Big news</h1>"


@pytest.mark.parametrize(
    ("html", "published"),
    [
        ("<meta property=article:published_time content=2020-05-04T01:00:00+01:00>", "2020-05-04 00:00"),
        ("<meta property=article:published_time content='2020-05-04 01:30 CEST'>", "2020-05-03 23:30"),
        ("<meta name=date content='Mon, 04 May 2020 00:00:00 GMT'>", "2020-05-04 00:00"),
        ("<meta name=citation_date content=2020/5/4>", "2020-05-04 00:00"),
        ("<meta name=parsely-pub-date content=2020-05-04>", "2020-05-04 00:00"),
        ('<script type=application/ld+json>{"datePublished": "2020-05-04"}</script>', "2020-05-04 00:00"),
        ("<article><time datetime=2020-05-04></time></article>", "2020-05-04 00:00"),
        ("<link rel=canonical href=/2020/05/04/news>", "2020-05-04 00:00"),
        (f"<p>Today is 1 June 2021</p>{HEAD}<p>By Ann, May 4th, 2020", "2020-05-04 00:00"),
        (f"{HEAD}<p>Updated 1 June 2021<p>4. Mai 2020", "2020-05-04 00:00"),
        (f"{HEAD}<p>2020年5月4日", "2020-05-04 00:00"),
        (f"{HEAD}<time datetime=2020-05-04T08:00Z>a while ago</time>", "2020-05-04 08:00"),
        (f"{HEAD}<p>The war ended on 2 September 1995, {'and so on ' * 20}", None),
        (f"{HEAD}<p>Join us on 4 May 2099", None),
        ("<article><time datetime=2020-05-04></time></article><article></article>", None),
        ("<meta name=date content=0001-01-01>", None),
        ("<meta name=date content=9999-12-31T23:59:59-12:00>", None),
        ("<meta name=date content=yesterday>", None),
    ],
)
def test_publication_date(parse, html, published):
    found = parse(html).published
    assert (found and f"{datetime.fromtimestamp(found, UTC):%Y-%m-%d %H:%M}") == published
