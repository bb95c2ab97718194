import json
import socket
import threading

import pycurl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawl_ops.urls import normalise as module
from crawl_ops.urls.key import host_key, host_of, key_of, origin_of, port_of, url_of
from crawl_ops.urls.normalise import normalise, normalise_host, parse, why_invalid
from tests.support.folders import SHARED

SUITE = SHARED / "conformance/wpt-url/urltestdata.json"
needs_suite = pytest.mark.skipif(not SUITE.exists(), reason="needs ../shared/conformance")

HOSTS = "a.example A.Example. bücher.example xn--a.example 127.0.0.1 127.1 1.2.3.04 [::1] [::ffff:1.2.3.4] http a.0x1"
PIECES = [*"/.%?#;&='\\^|[]{}` \t\0aZé2e\ud800", "/", "..", "%2e", "%2E", "%25", "%2f", "%41", "%3d", "%00"]
targets = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
urls = st.builds(
    "{}://{}{}/{}".format,
    st.sampled_from(["http", "https", "HTTP"]),
    st.sampled_from(HOSTS.split()),
    st.sampled_from(["", "", ":", ":0", ":80", ":443", ":080", ":8443", ":65535", ":65536"]),
    targets,
)


def suite():
    return [case for case in json.loads(SUITE.read_text("utf-8")) if isinstance(case, dict)]


@needs_suite
def test_parsing_passes_the_whatwg_suite():
    cases = suite()
    assert len(cases) == 888
    assert [case["input"] for case in cases if parse(case["input"], case["base"]) != case.get("href")] == []


@needs_suite
def test_the_suites_urls_are_stable_and_have_keys():
    found = [url for case in suite() if (url := normalise(case["input"], case["base"]))]
    assert len(found) > 200
    assert [url for url in found if normalise(url) != url or url_of(key_of(url)) != url] == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("http://a.example/id/QQ%3d%3d", "http://a.example/id/QQ%3D%3D"),
        ("http://a.example/caf%C3%A9", "http://a.example/caf%C3%A9"),
        ("http://a.example/café?q=é", "http://a.example/caf%C3%A9?q=%C3%A9"),
        ("http://a.example/x%2dy/z%2dw/?k=v", "http://a.example/x-y/z-w/?k=v"),
        ("http://a.example/50%+off", "http://a.example/50%25+off"),
        ("http://a.example/%%34%31", "http://a.example/%2541"),
        ("http://b%C3%BCcher.example/", "http://xn--bcher-kva.example/"),
        ("http://BÜCHER.example:80", "http://xn--bcher-kva.example/"),
        ("https://me:secret@a.example.:443/?#top", "https://a.example/"),
        ("https://a.example:80/a??", "https://a.example:80/a??"),
        ("http://a.example/a/%2e%2E/b/.%2e/c", "http://a.example/c"),
        ("http://a.example/a%2Fb//c?b=2&a=1", "http://a.example/a%2Fb//c?b=2&a=1"),
        ("http://a.example/a|b?c={d}&e[]=1", "http://a.example/a%7Cb?c=%7Bd%7D&e[]=1"),
        ("http://a.example/a\0b\ud800", "http://a.example/a%00b%EF%BF%BD"),
        ("http://0x7f.1/", "http://127.0.0.1/"),
        ("http://[0:0::1]:8080", "http://[::1]:8080/"),
    ],
)
def test_canonical_form(text, expected):
    assert normalise(text) == expected


def test_links_resolve_against_a_base():
    assert normalise("../c d#e", "http://a.example/a/b/") == "http://a.example/a/c%20d"
    assert normalise("//b.example", "https://a.example/") == "https://b.example/"
    assert normalise("javascript:go('http://a.example/')", "https://a.example/") is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("/a", "does not start with"),
        ("htp://a.example", 'has the scheme "htp"'),
        ("file:///etc/hosts", 'has the scheme "file"'),
        ("http://", "has no host"),
        ("http://a b/", "has a space"),
        ("https://docs.example10.1234/x", "ends in a number"),
        ("http://a..example/", "not a valid name"),
        ("http://a,b.example/", "not a valid name"),
        (f"http://{'a' * 64}.example/", "not a valid name"),
        (f"http://{'abc.' * 64}example/", "not a valid name"),
        ("http://a.example:0/", "port"),
        ("http://a.example:65536/", "port"),
        pytest.param(f"http://a.example/{'é' * 200_000}", "too long", id="huge"),
    ],
)
def test_a_refusal_has_a_cause(text, cause):
    assert normalise(text) is None
    assert cause in why_invalid(text)


def test_hosts_are_spelt_as_in_urls():
    good = {" WWW.Example.org. ": "www.example.org", "bücher.example": "xn--bcher-kva.example", "0::1": "[::1]"}
    assert {text: normalise_host(text) for text in good} == good
    assert not any(map(normalise_host, ["", "a/b", "a:80", "[::1]:80", "me@a", "http://a", "a b", "*.example"]))


@settings(max_examples=400)
@given(urls)
def test_normalising_twice_changes_nothing_and_keys_round_trip(text):
    if url := normalise(text):
        assert normalise(url) == parse(url) == url
        assert url_of(key_of(url)) == url
        assert key_of(url).startswith(f"{host_key(host_of(url))}:")


@settings(max_examples=400)
@given(urls)
def test_the_fast_path_agrees_with_the_parser(text):
    href = parse(text)
    assert normalise(text) == (href and module._tidy(href.partition("#")[0]))


@pytest.mark.parametrize(
    ("url", "key", "origin", "host", "port"),
    [
        ("http://a/", "a:http/", "http://a", "a", None),
        ("https://w.a.org:8443/b:c?d=//e", "org.a.w:https:8443/b:c?d=//e", "https://w.a.org:8443", "w.a.org", 8443),
        ("http://127.0.0.1:81/", "1.0.0.127:http:81/", "http://127.0.0.1:81", "127.0.0.1", 81),
        ("http://[::1]/x", "[::1]:http/x", "http://[::1]", "[::1]", None),
        ("https://[::1]:80/", "[::1]:https:80/", "https://[::1]:80", "[::1]", 80),
    ],
)
def test_keys_and_parts(url, key, origin, host, port):
    assert (key_of(url), url_of(key), origin_of(url), host_of(url), port_of(url)) == (key, url, origin, host, port)


def test_libcurl_sends_a_normalised_url_unchanged():
    paths = [f"/a{chr(code)}b/%{code:02x}?c{chr(code)}d" for code in range(130)] + ["//a//", "/.../%252e%252e/?../"]
    received = []

    def answer(server):
        with server.accept()[0] as connection, connection.makefile("rb") as lines:
            for line in lines:
                if line.startswith(b"GET "):
                    received.append(line.split(b" ")[1].decode())
                elif line == b"\r\n":
                    connection.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, args=(server,), daemon=True).start()
        origin = f"http://127.0.0.1:{server.getsockname()[1]}"
        sent = [normalise(origin + path) for path in paths]
        curl = pycurl.Curl()
        curl.setopt(pycurl.PROXY, "")
        curl.setopt(pycurl.TIMEOUT, 20)
        for url in sent:
            curl.setopt(pycurl.URL, url)
            curl.perform()
        curl.close()
    assert [origin + target for target in received] == sent
