import pickle
from xml.etree import ElementTree

import pytest

from crawl_ops.urls.filters import UrlRules, check_pattern, check_rewrite, check_rule
from crawl_ops.urls.normalise import normalise
from crawl_ops.urls.refusal import Refusal
from tests.support.folders import SHARED

NUTCH = SHARED / "conformance/nutch"
needs_suite = pytest.mark.skipif(not NUTCH.exists(), reason="needs ../shared/conformance")
SITE = "http://a.example"


@needs_suite
def test_nutchs_filter_cases_pass():
    results = []
    for path in NUTCH.glob("urlfilter-regex/*.rules"):
        rules = UrlRules(rules=path.read_text().splitlines(), max_length=None, max_repeats=None)
        cases = filter(None, path.with_suffix(".urls").read_text().splitlines())
        results += [(case, (rules.refusal(case[1:]) is None) == (case[0] == "+")) for case in cases]
    assert len(results) == 339
    assert [case for case, passed in results if not passed] == []


@needs_suite
def test_nutchs_normaliser_cases_pass():
    count = 0
    for path in NUTCH.glob("urlnormalizer-regex/*.xml"):
        entries = ElementTree.parse(path).iter("regex")
        rules = UrlRules(rewrites=[(entry.findtext("pattern"), entry.findtext("substitution")) for entry in entries])
        for line in path.with_suffix(".test").read_text().splitlines():
            if line.strip() and not line.startswith("#"):
                text, expected = line.split()
                assert rules.substitute(text) == expected
                if normalise(text) == text:
                    assert rules.rewrite(text) == normalise(expected)
                count += 1
    assert count == 71


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("/a?utm_source=x&id=1&UTM_Medium=y", "/a?id=1"),
        ("/a?fbclid", "/a"),
        ("/a;jsessionid=AB.n1?x=1", "/a?x=1"),
        ("/a;v=2;JSESSIONID=AB/b", "/a;v=2/b"),
        ("/a/b/..;jsessionid=1", "/a/"),
        (f"/a?sid={'f' * 32}&p=2", "/a?p=2"),
        ("/a?sid=12&sessionid=keynote", "/a?sid=12&sessionid=keynote"),
        ("/a?b=utm_x&&not_utm_x=1&", "/a?b=utm_x&&not_utm_x=1&"),
    ],
)
def test_sessions_and_tracking_are_dropped_and_nothing_else(target, expected):
    assert UrlRules().rewrite(SITE + target) == SITE + expected


def test_dropped_parameters_are_a_setting():
    url = f"{SITE}/?f[size]=1&fs=2&utm_x=3&view=print&view=full"
    assert UrlRules(drop_params=()).rewrite(url) == url
    assert UrlRules(drop_params=("f[*]", "view=print")).rewrite(url) == f"{SITE}/?fs=2&utm_x=3&view=full"


@pytest.mark.parametrize(
    ("pattern", "substitution", "expected"),
    [
        (r"/(\w)b$", "/$10", "/a0"),
        (r"/(?<first>\w)b$", r"/\$${first}", "/$a"),
        (r"/(x)?ab$", "/$1c d", "/c%20d"),
        (r"(?<=/)\Qab\E$", "c", "/c"),
        (r"[a-z&&[^a]]$", "c", "/ac"),
        ("^http", "ftp", "/ab"),
    ],
)
def test_rewrites_use_javas_syntax_and_leave_a_normalised_url(pattern, substitution, expected):
    assert UrlRules(rewrites=[(pattern, substitution)]).rewrite(f"{SITE}/ab") == SITE + expected


@pytest.mark.parametrize(
    ("target", "refusal"),
    [
        ("/2024/01/01/post", None),
        ("/help/faq" * 3 + "/", None),
        ("/help/faq" * 4, Refusal.REPEATED_SEGMENTS),
        ("/a" * 4, Refusal.REPEATED_SEGMENTS),
        ("/a/b/b/a/c/a/b/a", Refusal.REPEATED_SEGMENTS),
        ("/?t=1&t=2&t=3&t=4&next=/a/a/a/a", None),
        ("/?t=1&t=1&t=1&t=1", Refusal.REPEATED_SEGMENTS),
        pytest.param("/".ljust(2048 - len(SITE), "a"), None, id="longest"),
        pytest.param("/".ljust(2049 - len(SITE), "a"), Refusal.TOO_LONG, id="too long"),
    ],
)
def test_traps_end_by_default(target, refusal):
    assert UrlRules().refusal(SITE + target) is refusal


def test_exclude_wins_over_include_also_in_another_process():
    rules = UrlRules(include=("/docs/",), exclude=(r"\.zip$",))
    cases = {"/docs/a": None, "/docs/a.zip": Refusal.EXCLUDED, "/blog/": Refusal.NOT_INCLUDED}
    assert {target: rules.refusal(SITE + target) for target in cases} == cases
    copy = pickle.loads(pickle.dumps(rules))
    assert copy == rules
    assert {target: copy.refusal(SITE + target) for target in cases} == cases


def test_a_block_of_rules_covers_its_host_or_domain():
    rules = UrlRules(rules=("# note", "> a.example", "-/x", "<", " +ignored", "+/x"))
    assert rules.refusal("http://www.a.example/x") is Refusal.RULE
    assert rules.refusal("http://ba.example/x") is None
    assert rules.refusal("http://ba.example/ignored") is Refusal.RULE


def test_no_pattern_hangs():
    url = f"{SITE}/{'a' * 1500}!"
    assert UrlRules(exclude=("(a|aa)+$",)).refusal(url) is None
    endless = r"(a|aa)+\1(?<!b)$"
    assert UrlRules(exclude=(endless,)).refusal(url) is Refusal.SLOW_PATTERN
    assert UrlRules(rewrites=((endless, ""),)).rewrite(url) == url


@pytest.mark.parametrize(
    ("check", "arguments", "cause"),
    [
        (check_pattern, ["(a"], "not a regular expression"),
        (check_pattern, ["*.pdf"], r'write "\.\*"'),
        (check_pattern, ["((a{999}){999}){999}"], "repeats too much"),
        (check_rule, ["^http"], "start it with"),
        (check_rule, ["+["], "not a regular expression"),
        (check_rule, [">"], "names no host"),
        (check_rewrite, ["(a)", "$2"], "names no group"),
    ],
)
def test_a_bad_setting_is_explained(check, arguments, cause, capfd):
    with pytest.raises(ValueError, match=cause):
        check(*arguments)
    assert capfd.readouterr().err == ""
