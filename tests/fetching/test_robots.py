import base64
import json
import random
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawl_ops.fetching.robots import KEPT_BYTES, MAX_BYTES, Rules, applicable, decode, is_for, to_keep
from tests.support.folders import SHARED

SUITE = SHARED / "conformance/robots/cases.json"
# The suite is older than RFC 9309, which contradicts these cases or leaves them undefined.
OUTDATED = [110, 112, 113, 193, 199, 200, 201, 202, 203, 344]
SITE = "http://a.example"


def allows(body, path):
    return Rules(applicable(decode(body), "JobStream"), "JobStream").allows(SITE + path)


@pytest.mark.skipif(not SUITE.exists(), reason="needs ../shared/conformance")
def test_googles_suite_passes_but_for_its_outdated_cases():
    cases = {n: case for n, case in enumerate(json.loads(SUITE.read_bytes())) if case["test_type"] == "STANDARD"}

    def passes(case):
        text = decode(base64.b64decode(case["robotstxt_base64"]))
        rules = Rules(applicable(text, case["useragent"]), case["useragent"])
        return rules.allows(case["url"]) == (case["expected"].lower() == "allowed")

    assert len(cases) == 378
    assert [n for n, case in cases.items() if not passes(case)] == OUTDATED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_any_encoding_is_read(encoding):
    body = "User-agent: *\rDisallow: /staff/\r\n".encode(encoding)
    assert (allows(body, "/staff/a"), allows(body, "/a")) == (False, True)


def test_a_path_in_a_legacy_encoding_matches_its_escapes():
    body = b"\xef\xbbUser-agent: *\nDisallow: /caf\xe9\n"
    assert (allows(body, "/caf%E9"), allows(body, "/cafeteria")) == (False, True)


def test_a_line_cut_by_the_limit_is_dropped():
    start, cut = b"User-agent: *\nDisallow: /\n#", b"\nAllow: /p"
    body = start.ljust(MAX_BYTES - len(cut), b"x") + cut
    assert allows(body, "/private")
    assert not allows(body + b"ublic\n", "/private")


@pytest.mark.parametrize(
    ("name", "ours"),
    [("jobstream", True), ("JOBSTREAM/1.0", True), ("JobStream*", True), ("Job", False), ("JobStream-News", False)],
)
def test_a_group_is_ours_by_its_whole_token(name, ours):
    assert allows(f"User-agent: *\nDisallow: /\n\nUser-agent: {name}\nDisallow:\n".encode(), "/a") is ours


def test_a_comment_ends_only_at_a_line_end():
    assert not allows("User-agent: *\nDisallow: /a # was\u2028Allow: /a\n".encode(), "/a")


@pytest.mark.parametrize(("text", "delay"), [("400", 400), ("0.5", 0.5), ("-1", None), ("inf", None), ("nan", None)])
def test_crawl_delay(text, delay):
    rules = Rules(f"User-agent: other\nCrawl-delay: 7\n\nUser-agent: *\nCrawl-delay: {text}\n", "JobStream")
    assert rules.crawl_delay == delay


def test_sitemaps_belong_to_no_group():
    text = f"Sitemap: {SITE}/a.xml\nUser-agent: other\nSitemap: /b.xml\nSitemap: /b.xml\n"
    assert Rules(text, "JobStream").sitemaps == (f"{SITE}/a.xml", "/b.xml")


def test_hostile_files_cost_little():
    assert allows(b"User-agent: *\nDisallow: /" + b"*a" * 500 + b"b$", "/" + "a" * 2000)
    agents = "".join(f"User-agent: bot{n}\n" for n in range(1000)) + "User-agent: *\n"
    tracemalloc.start()
    try:
        rules = Rules(agents + "".join(f"Disallow: /{n}/\n" for n in range(1000)), "JobStream")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert not rules.allows(f"{SITE}/999/")
    assert peak < 5_000_000


def test_random_bytes_decode_to_storable_text_and_parse():
    pieces = b"User-agent:|*|Disallow:|Allow:|Crawl-delay:|Sitemap:|/|$|%|\n|\r|\0|\xff\xfe|\xd8|\xed\xa0\x80|[| |#"
    chance = random.Random(1)
    for _ in range(2000):
        text = decode(b"".join(chance.choices(pieces.split(b"|"), k=chance.randrange(30))))
        assert b"\0" not in text.encode()
        rules = Rules(f"User-agent: *\n{text}", "JobStream")
        assert rules.allows(f"{SITE}/robots.txt")
        assert rules.allows(f"{SITE}//[%FF?$") in (True, False)


LINES = "User-agent: *|user agent jobstream|User-agent: other|User-agent:|Disallow: /a|disalow /b # why|Disallow:"
LINES += "|Allow: /a/b|Crawl-delay: 3|crawl delay 5|Sitemap: /map.xml|Host: a.example|Noindex: /a|<p>Hello|# note|"


@given(st.lists(st.sampled_from(LINES.split("|")), max_size=12))
def test_the_applicable_rules_say_what_the_whole_file_does(lines):
    def reading(text):
        rules = Rules(text, "JobStream")
        return rules.crawl_delay, rules.sitemaps, [rules.allows(SITE + path) for path in ("/a", "/a/b", "/b")]

    assert reading(applicable("\n".join(lines), "JobStream")) == reading("\n".join(lines))


def test_kept_rules_serve_only_their_own_agent_and_only_if_they_are_whole():
    short, long = (applicable("User-agent: *\n" + "Disallow: /a\n" * count, "JobStream") for count in (1, KEPT_BYTES))
    assert [is_for(to_keep(short), "JobStream"), is_for(to_keep(short), "Other")] == [True, False]
    assert not is_for(to_keep(long), "JobStream") and len(to_keep(long)) < 100
    assert applicable("<html><p>Not found: sorry", "JobStream") == ""
