import gzip
import re
from datetime import UTC, datetime

import pytest

A = "http://a.example"


def urlset(*locations):
    return "<urlset>" + "".join(f"<url><loc>{location}</loc></url>" for location in locations) + "</urlset>"


def paths(parsed):
    return [link[0].removeprefix(A) for link in parsed.links]


@pytest.mark.parametrize(
    ("name", "kind", "count"),
    [
        ("crawler-commons/sitemaps/sitemap.txt", "sitemap", 2),
        ("crawler-commons/sitemaps/sitemap-with-bom.txt", "sitemap", 2),
        ("crawler-commons/sitemaps/sitemap.txt.gz", "sitemap", 5),
        ("crawler-commons/sitemaps/xmlSitemap.gz", "sitemap", 5),
        ("crawler-commons/sitemaps/sitemap.ns.xml", "sitemap", 2),
        ("crawler-commons/sitemaps/sitemap.badns.xml", "sitemap", 2),
        ("crawler-commons/sitemaps/sitemap.index.xml", "sitemap", 15),
        ("crawler-commons/sitemaps/atom.xml", "feed", 1),
        ("crawler-commons/rss/feed.rss", "feed", 4),
        ("crawler-commons/rss/xmlRss_pubDate.xml", "feed", 7),
        ("nutch/documents/rsstest.rss", "feed", 2),
    ],
)
@pytest.mark.parametrize("content_type", ["", "text/plain", "application/xml"])
def test_conformance_files(parse, conformance, name, kind, count, content_type):
    parsed = parse((conformance / name).read_bytes(), content_type)
    assert (parsed.kind, len(parsed.links)) == (kind, count)


def test_only_the_hreflang_extension_adds_links(parse, conformance):
    files = list((conformance / "crawler-commons/sitemaps/extension").iterdir())
    assert len(files) == 7
    for file in files:
        body = file.read_bytes()
        pages = {*re.findall(rb"<loc>\s*([^<\s]+)", body), *re.findall(rb'hreflang="[^"]+"\s+href="([^"]+)', body)}
        assert len(parse(body, "text/xml").links) == len(pages)


def translated(path, day, *others):
    links = "".join(f"<xhtml:link rel='alternate' hreflang='x' href='{other}'/>" for other in others)
    return f"<url><loc>{A}{path}</loc>{links}<lastmod>1970-01-0{day + 1}</lastmod></url>"


def test_alternates_take_their_entry_s_date_unless_they_have_their_own(parse):
    entries = translated("/en", 2, f"{A}/en", f"{A}/de", "/fr?a&amp;b") + translated("/de", 1, f"{A}/en", "/fr?a&amp;b")
    parsed = parse(f"<urlset xmlns:xhtml='http://www.w3.org/1999/xhtml'>{entries}</urlset>", "text/xml")
    days = {"/en": 2, "/de": 1, "/fr?a&b": 2}
    assert parsed.links == [(A + path, "", False, False, day * 86400) for path, day in days.items()]


def test_alternates_keep_to_the_limits_and_never_crowd_out_an_entry(parse):
    sitemap = f"<urlset>{translated('/1', 1, '/a', '/b', '/c', '/d')}{translated('/2', 1)}</urlset>"
    assert paths(parse(sitemap, "text/xml", max_links=3)) == ["/1", "/2", "/a"]
    assert paths(parse(sitemap, "text/xml", max_age=86400)) == []


@pytest.mark.parametrize("text", [urlset(f"{A}/1", f"{A}/2"), f"{A}/1\r\n\r\n {A}/2"])
@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("times", [0, 1, 2])
def test_gzipped_once_twice_or_as_text(parse, text, codec, times):
    body = text.encode(codec)
    for _ in range(times):
        body = gzip.compress(body)
    parsed = parse(body, "application/x-gzip")
    assert (parsed.kind, paths(parsed), parsed.note) == ("sitemap", ["/1", "/2"], None)


@pytest.mark.parametrize(
    ("second", "kept"),
    [
        ("/caf&eacute;", []),
        ("/a\x01b", []),
        ("/a&#0;b", []),
        ("/?a=1&b=2", ["/?a=1&b=2"]),
        ("/a<b", []),
        ("/a< b", []),
    ],
)
def test_one_bad_entry_costs_only_itself(parse, second, kept):
    parsed = parse(urlset(f"{A}/1", A + second, f"{A}/3?a&amp;b"), "text/xml")
    assert paths(parsed) == ["/1", *kept, "/3?a&b"]
    assert "not well-formed" in parsed.note


def test_a_cut_sitemap_gives_no_cut_url(parse):
    whole = urlset(f"{A}/first", f"{A}/second")
    for end in range(len(whole)):
        assert paths(parse(whole[:end], "text/xml")) in ([], ["/first"], ["/first", "/second"])


def test_entities_are_never_expanded(parse, tmp_path):
    (tmp_path / "secret").write_text("hidden")
    laughs = "".join(f'<!ENTITY l{n + 1} "{f"&l{n};" * 10}">' for n in range(9))
    doctype = f'<!DOCTYPE urlset [<!ENTITY x SYSTEM "{(tmp_path / "secret").as_uri()}"><!ENTITY l0 "ha">{laughs}]>'
    assert paths(parse(doctype + urlset(f"{A}/&x;", f"{A}/&l9;", f"{A}/ok"), "text/xml")) == ["/ok"]
    assert parse(doctype + "<note>a &x; &l9;</note>", "text/xml").text == "a &x; &l9;"


def test_an_index_names_sitemaps_and_old_entries_can_be_dropped(parse):
    today = datetime.now(UTC).replace(microsecond=0)
    index = (
        f"\n<?xml version='1.0'?><sitemapindex><sitemap><loc>{A}/old</loc><lastmod>2001-02</lastmod></sitemap>"
        f"<sitemap><lastmod>{today.isoformat()}</lastmod><loc>/new</loc></sitemap>"
        f"<sitemap><loc>{A}/undated</loc></sitemap></sitemapindex>"
    )
    assert paths(parse(index)) == ["/old", "/new", "/undated"]
    assert parse(index, max_age=86400).links == [
        (f"{A}/new", "", False, True, today.timestamp()),
        (f"{A}/undated", "", False, True, None),
    ]


@pytest.mark.parametrize(
    "feed",
    [
        "<rss><channel><image><url>http://a.example/i</url><title>Logo</title></image><title>News</title><item>"
        "<title>Caf&eacute;</title><link>/n/1?a&amp;b</link>"
        "<pubDate>02 Jan 1970 00:00 GMT</pubDate></item></channel></rss>",
        "<feed xml:base='/n/'><title>News</title><entry><source><link href='/s'/></source><link rel='edit' href='/e'/>"
        "<link href='1?a&amp;b'/><title>Café</title><updated>1970-01-02T00:00:00Z</updated></entry></feed>",
        "<rdf:RDF xmlns:rdf='r' xmlns='http://purl.org/rss/1.0/'><channel><title>News</title></channel><item>"
        "<title>Café</title><link>/n/1?a&#38;b</link><dc:date>1970-01-02</dc:date></item></rdf:RDF>",
    ],
    ids=["rss", "atom", "rdf"],
)
def test_feeds(parse, feed):
    parsed = parse(feed, "text/xml")
    assert (parsed.kind, parsed.title, parsed.links) == (
        "feed",
        "News",
        [(f"{A}/n/1?a&b", "Café", False, False, 86400)],
    )


def test_a_list_with_stray_lines_is_a_sitemap_only_if_one_is_expected(parse):
    assert parse(f"Our pages\n{A}/1", "text/plain").kind == "page"
    assert parse(f"Our pages\n{A}/1", "text/plain", sitemap=True).kind == "sitemap"
    assert parse("<html>Not found", sitemap=True).kind == "page"


def test_a_sitemap_is_read_up_to_the_link_limit(parse):
    parsed = parse(urlset(*(f"{A}/{n}" for n in range(5000))), max_links=4000)
    assert (paths(parsed), parsed.note) == ([f"/{n}" for n in range(4000)], "only the first 4,000 links were kept")


def test_a_gzip_bomb_is_cut(parse, monkeypatch):
    monkeypatch.setattr("crawl_ops.parsing.parse.MAX_SITEMAP_BYTES", 1 << 20)
    parsed = parse(gzip.compress(f"{A}/whole\n".encode() * 100_000), "application/gzip")
    assert (paths(parsed), parsed.note) == (["/whole"], "only the first 1 MiB were unpacked")
