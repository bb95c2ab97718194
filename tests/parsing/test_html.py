import gzip
import itertools

import pytest

from crawl_ops.parsing.nesting import flatten
from crawl_ops.parsing.parse import Parser
from crawl_ops.urls.normalise import normalise


def paths(parsed):
    return sorted(link[0].removeprefix("http://a.example") for link in parsed.links)


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<h1>One</h1><p>two</p>three<div>four</div>", "One\ntwo\nthree\nfour"),
        ("<p>un<b>believ</b><a href=x>able</a>, H<sub>2</sub>O<!-- c -->!", "unbelievable, H2O!"),
        ("<ul><li>a<li>b</li>c</ul>d<br>e<hr>f", "a\nb\nc\nd\ne\nf"),
        ("x<table><tr><th>a<td>b<tr><td>c</table>y", "x\na b\nc\ny"),
        ("<title>T</title>a<script>s</script><style>t</style><template>u</template><iframe>v</iframe> b", "a b"),
        ("<p>  a \n\t b&nbsp;&amp; hy&shy;phen\0 </p>", "a b & hyphen"),
        ("a<pre>x = <b>1</b>\ny<br>z</pre>b", "a\nx = 1\ny\nz\nb"),
        ("<select><option>a<option>b</select><button>c</button><button>d</button>", "a\nb\nc d"),
        ("<svg><title>icon</title><text>a</text><text>b</text></svg>", "a b"),
        ("<my-widget>a</my-widget><other-thing>b</other-thing>", "ab"),
        ("", ""),
    ],
)
def test_text_reads_as_the_page_does(parse, html, text):
    assert parse(html).text == text


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<a href=x><a href='../y#f'><a href=' /z\n'><a href=?q><a name=n>", ["/dir/page?q", "/dir/x", "/y", "/z"]),
        ("<a href=#top><a href=''><a href><a href=page><a href=mailto:a@b><a href=javascript:f()><a href=http://>", []),
        ("<frameset><frame src=nav.html><frame src=main.html></frameset>", ["/dir/main.html", "/dir/nav.html"]),
        (
            "<embed src=/a.pdf><object data=/b type=application/pdf></object><iframe data-src=/c>",
            ["/a.pdf", "/b", "/c"],
        ),
        ("<embed src=/a.swf><object data=/b.svg type=image/svg+xml></object>", []),
        ("<iframe src=/inner></iframe><map><area href=/area></map>", ["/area", "/inner"]),
        (
            "<link rel=NEXT href=/n><link rel=prev href=/p><link rel=alternate hreflang=de href=/de>",
            ["/de", "/n", "/p"],
        ),
        ("<link rel='alternate stylesheet' href=/s><link rel=icon href=/i><link rel=search href=/o>", []),
        ("<img src=/i srcset='/a 1x'><script src=/s></script><form action=/f></form>", []),
        ("<a href=x></a><base target=t><base href=/v2/><base href=/v3/><a href=#f>", ["/v2/", "/v2/x"]),
        ("<base href='javascript:x'><a href=x>", ["/dir/x"]),
        ("<a href='/é?é&copy=1&amp;b'>", ["/%C3%A9?%C3%A9&copy=1&b"]),
    ],
)
def test_links_come_from_every_element_that_leads_to_a_page(parse, html, expected):
    assert paths(parse(html)) == expected


def test_a_query_is_encoded_in_the_pages_own_encoding():
    parser, html = Parser("x"), "<a href='/é?q=é&#x4e2d;'>"
    for charset, query in [("utf-8", "%C3%A9%E4%B8%AD"), ("latin1", "%E9%26%2320013%3B"), ("utf-8", "%C3%A9%E4%B8%AD")]:
        parsed = parser.parse(
            "http://a.example/", html.encode(charset), {"content-type": f"text/html;charset={charset}"}
        )
        assert paths(parsed) == [f"/%C3%A9?q={query}"]


def test_the_caches_never_change_a_target():
    parser = Parser("x")
    pieces = ["", "a", "/", "../", "./", "..", "?q/", "http:", "https://", "//b.example", " ", "\\", "%2e", "a:b", "#"]
    references = ["".join(parts) for parts in itertools.product(pieces, repeat=3)]
    body = "".join(f"<a href='{reference}'>x</a>" for reference in references).encode()
    for url in ["http://a/", "http://a/d/e/p?x=/1", "http://a/d/e/other", "https://a:8/d//", "http://a/d/e/"]:
        expected = {normalise(reference.partition("#")[0], url) for reference in references} - {None, url}
        assert {link[0] for link in parser.parse(url, body, {"content-type": "text/html"}).links} == expected


def test_one_link_per_target(parse):
    parsed = parse(
        "<link rel=next href=/a><a href=/a#1 rel=nofollow> </a>"
        "<a href=/a><p>first\n one</p>too</a><a href=/a>last</a>"
        "<a href=/b rel='ugc NoFollow'><img alt=Logo></a><a href=/c rel=nofollowing>" + "x" * 300
    )
    assert [link[1:3] for link in parsed.links] == [("first one too", False), ("Logo", True), ("x" * 200, False)]


def test_feeds_and_sitemaps_are_marked(parse):
    parsed = parse("<link rel=alternate type=application/rss+xml href=/f><link rel=sitemap href=/s><a href=/f>RSS</a>")
    assert [(link[1], link[3]) for link in parsed.links] == [("RSS", True), ("", True)]


def test_targets_are_rewritten_before_repeats_are_dropped(parse):
    assert paths(parse("<a href=/a?1><a href=/a?2><a href=?3>", rewrite=lambda url: url.partition("?")[0])) == ["/a"]


@pytest.mark.parametrize(("count", "note"), [(3, None), (4, "only the first 3 links were kept")])
def test_links_are_capped(parse, count, note):
    parsed = parse("<a href=page></a>" + "".join(f"<a href=/{n}></a>" for n in range(count)), max_links=3)
    assert (paths(parsed), parsed.note) == (["/0", "/1", "/2"], note)


@pytest.mark.parametrize(
    ("html", "header", "noindex", "nofollow"),
    [
        ("<META NAME=ROBOTS CONTENT='NoIndex,NOFOLLOW'>", "", True, True),
        ("<meta name=jobstream content=none>", "", True, True),
        ("<meta name=otherbot content=none>", "", False, False),
        ("<meta name=robots content='max-image-preview: none, nofollow'>", "", False, True),
        ("", "noindex", True, False),
        ("", "otherbot: noindex, nofollow", False, False),
        ("", "otherbot: noindex, JobStream: nofollow", False, True),
        ("", "unavailable_after: Friday, 25 Jun 2010 15:00:00 PST, noindex", True, False),
    ],
)
def test_robots_directives(parse, html, header, noindex, nofollow):
    parsed = parse(html + "<a href=/a>", headers={"x-robots-tag": header})
    assert (parsed.noindex, parsed.links[0][2]) == (noindex, nofollow)


@pytest.mark.parametrize(
    ("html", "target", "permanent", "links"),
    [
        ("""<META HTTP-EQUIV=Refresh CONTENT="0; URL='next'"><base href="/v2/">""", "/v2/next", True, ["/v2/next"]),
        ("<meta http-equiv=refresh content='3,/x'>", "/x", False, ["/x"]),
        ("<noscript><meta http-equiv=refresh content='0;url=/nojs'></noscript><p>Article", None, False, ["/nojs"]),
        ("<meta http-equiv=refresh content='900;url=/logout'>", None, False, ["/logout"]),
        ("<meta http-equiv=refresh content='0;url=page#x'>", None, False, []),
        ("<meta http-equiv=refresh content='5'>", None, False, []),
        ("<meta http-equiv=refresh content='soon;url=/x'>", None, False, []),
    ],
)
def test_meta_refresh(parse, html, target, permanent, links):
    parsed = parse(html)
    assert parsed.refresh == (target and f"http://a.example{target}")
    assert (parsed.refresh_permanent, paths(parsed)) == (permanent, links)


def test_headers_stand_in_for_meta_elements(parse):
    headers = {"refresh": "0;url=n", "link": '</s>; rel=preload, <c>; rel="canonical"', "content-language": "de, en"}
    parsed = parse("<base href=/other/>", headers=headers)
    assert (parsed.refresh, parsed.canonical) == ("http://a.example/dir/n", "http://a.example/dir/c")
    assert parsed.language == "de"


def test_metadata(parse):
    parsed = parse(
        "<html lang=pt_BR><title> A\n title </title><link rel=canonical href=page>"
        "<meta property=og:description content=second><meta name=Description content='The  first'>"
    )
    assert (parsed.title, parsed.language, parsed.description) == ("A title", "pt-br", "The first")
    assert (parsed.canonical, parsed.links) == ("http://a.example/dir/page", [])


@pytest.mark.parametrize(
    "markup",
    [
        "<div>" * 50_000,
        "<div></x>" * 20_000,
        "<table><tr><td>" * 5_000,
        "<svg>" + "<path>" * 20_000 + "</svg>",
        "".join(f"<p><b id={n}></p>" for n in range(3_000)),
        "<p " + " ".join(f"a{n}" for n in range(30_000)) + ">",
    ],
    ids=lambda markup: markup[:12],
)
def test_runaway_markup_is_flattened_and_keeps_text_and_links(parse, markup):
    parsed = parse(f"{markup}one<div>t<b>w</b>o</div><script>no</script><a href=/x></a>", markdown=True)
    assert (parsed.text, paths(parsed)) == ("one\ntwo", ["/x"])
    assert "flattened" in parsed.note


def test_a_long_tidy_page_is_left_alone(parse):
    parsed = parse("<ul>" + "<li><p><b>x</b><br><svg><path/></svg>" * 5_000)
    assert (parsed.note, parsed.text.count("x")) == (None, 5_000)


def test_xhtml_may_close_a_script_in_its_start_tag(parse):
    assert parse("<html><head><script src='s'/></head><body>seen</body></html>", "application/xhtml+xml").text == "seen"


@pytest.mark.parametrize("content_type", ["", "text/plain", "application/octet-stream", "application/pdf", "image/png"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_html_is_recognised_by_content(parse, content_type, pack):
    parsed = parse(pack(b"<!DOCTYPE html><title>T</title>"), content_type)
    assert (parsed.content_type, parsed.title) == ("text/html", "T")


def test_a_long_tag_with_few_attributes_is_left_as_it_is():
    tag = b"<div " + b" ".join(b'data-%d="%s"' % (n, b"a b " * 20) for n in range(40)) + b">"
    assert flatten(b"<section>" * 30 + tag * 300 + b"<div>" * 4000).count(tag) >= 200
