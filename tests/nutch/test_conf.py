import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from crawl_ops.crawldb.sites import limits_of
from crawl_ops.errors import InputError
from crawl_ops.nutch.conf import read_conf
from crawl_ops.settings.model import differences
from crawl_ops.storage.crawl import Crawl
from tests.support.cli import jobstream
from tests.support.crawls import statuses
from tests.support.folders import SHARED
from tests.support.nutch import nutch

CASES = SHARED / "conformance/nutch"
needs_cases = pytest.mark.skipif(not CASES.exists(), reason="needs ../shared/conformance")
CONF = Path("conf")


def write(name, text):
    CONF.mkdir(exist_ok=True)
    (CONF / name).write_text(text, newline="")


def site(properties):
    entries = "".join(f"<property><name>{n}</name>\n<value> {v} </value></property>" for n, v in properties.items())
    write(
        "nutch-site.xml",
        f'\ufeff\r\n<?xml version="1.0"?><?xml-stylesheet href="x"?><configuration>{entries}</configuration>',
    )


def rules_of(path, name):
    CONF.mkdir(exist_ok=True)
    shutil.copyfile(path, CONF / name)
    return limits_of(read_conf(CONF).settings).rules


@needs_cases
def test_nutchs_filter_cases_pass_from_the_file():
    results = []
    for path in CASES.glob("urlfilter-regex/*.rules"):
        rules = replace(rules_of(path, "regex-urlfilter.txt"), max_length=None, max_repeats=None)
        cases = filter(None, path.with_suffix(".urls").read_text().splitlines())
        results += [(rules.refusal(case[1:]) is None) == (case[0] == "+") for case in cases]
    assert results == [True] * 339


@needs_cases
def test_nutchs_normaliser_cases_pass_from_the_file():
    results = []
    for path in CASES.glob("urlnormalizer-regex/*.xml"):
        rules = rules_of(path, "regex-normalize.xml")
        cases = [line.split() for line in path.with_suffix(".test").read_text().splitlines() if line[:1] not in "# "]
        results += [rules.substitute(text) == expected for text, expected in cases]
    assert results == [True] * 71


@pytest.mark.parametrize(
    ("properties", "expected"),
    [
        ({"http.agent.name": "My Spider", "http.agent.url": ""}, {"agent.name": "My Spider"}),
        ({"http.timeout": 2500, "fetcher.timelimit.mins": 3}, {"fetch.timeout": 2.5, "fetch.time_limit": 180}),
        ({"http.content.limit": -1, "generate.max.count": -1}, {"fetch.max_bytes": 2**29}),
        ({"fetcher.server.delay": "5.0f", "fetcher.server.min.delay": 0}, {"fetch.delay": 5}),
        ({"fetcher.threads.per.queue": 4, "fetcher.server.min.delay": 0}, {"fetch.per_host": 4, "fetch.delay": 0}),
        ({"db.ignore.external.links": "false"}, {"scope.mode": "any"}),
        ({"db.ignore.external.links": "true", "db.ignore.external.links.mode": "byDomain"}, {"scope.mode": "domain"}),
        ({"db.fetch.schedule.class": "org.apache.nutch.crawl.AdaptiveFetchSchedule"}, {"recrawl.schedule": "adaptive"}),
        (
            {"http.proxy.host": "proxy.localhost", "http.proxy.port": 3128},
            {"fetch.proxy": "http://proxy.localhost:3128"},
        ),
        ({"scoring.depth.max": 3, "plugin.includes": "scoring-(opic|depth)"}, {"scope.max_depth": 2}),
        ({"scoring.depth.max": 3, "fetcher.parse": "false"}, {}),
    ],
)
def test_properties_become_settings(properties, expected):
    site(properties)
    assert differences(read_conf(CONF).settings) == expected


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("other.txt", "", "holds no nutch-site.xml"),
        ("nutch-site.xml", "<configuration><property>", "not well-formed"),
        ("nutch-site.xml", "<html/>", "not <configuration>"),
        ("nutch-site.xml", '<configuration><property name="http.timeout" value="0"/></configuration>', "http.timeout"),
        ("nutch-site.xml", '<!DOCTYPE c [<!ENTITY e SYSTEM "x">]><configuration>&e;</configuration>', "entities"),
        ("regex-urlfilter.txt", "# note\n^http", "line 2"),
        ("regex-normalize.xml", "<regex-normalize>\n<regex><pattern>(</pattern></regex></regex-normalize>", "line 2"),
    ],
)
def test_a_bad_file_is_explained(name, text, cause):
    write(name, text)
    with pytest.raises(InputError, match=cause):
        read_conf(CONF)


@pytest.mark.parametrize(
    ("declared", "encoding"),
    [
        ("UTF-8", "utf-8-sig"),
        ("UTF-16", "utf-16"),
        ("UTF-8", "utf-16"),
        ("windows-1251", "cp1251"),
        ("EUC-JP", "euc-jp"),
    ],
)
def test_xml_is_read_in_the_encoding_that_it_marks_or_declares(declared, encoding):
    text = '<?xml version="1.0" encoding="{}"?><configuration><property name="a" value="привет"/></configuration>'
    CONF.mkdir()
    (CONF / "nutch-site.xml").write_text(text.format(declared), encoding)
    assert read_conf(CONF).properties == {"a": "привет"}


def test_xml_in_an_undeclared_code_page_is_refused():
    CONF.mkdir()
    (CONF / "nutch-site.xml").write_text('<configuration>\n<property name="привет"/></configuration>', "cp1251")
    with pytest.raises(InputError, match=r"nutch-site.xml .* line 2.* save it as UTF-8"):
        read_conf(CONF)


def test_the_folder_serves_as_a_crawl_file_and_as_nutchs_environment(monkeypatch):
    site({"http.agent.name": "Spider", "tika.extractor": "boilerpipe"})
    write("regex-urlfilter.txt", "-\\.zip$ \r\n+.\r\n")
    entry = r"<regex><pattern>/old/(\p{Alpha}+)</pattern><substitution>/new/$1</substitution></regex>"
    write("regex-normalize.xml", f"<regex-normalize>{entry}</regex-normalize>")
    Path("urls.txt").write_text("http://a.localhost/old/page\nhttp://a.localhost/a.zip\n")
    assert "not used: tika.extractor" in jobstream("inject", "urls.txt", "-c", CONF).stderr
    monkeypatch.setenv("NUTCH_CONF_DIR", str(CONF))
    assert "Not used: mapreduce.job.reduces" in nutch("inject -D mapreduce.job.reduces=2 other/crawldb urls.txt").stderr
    for crawl in map(Crawl.open, ("crawl", "other")):
        assert statuses(crawl) == {"http://a.localhost/new/page": "unfetched"}
        assert crawl.current().settings.agent.name == "Spider"
