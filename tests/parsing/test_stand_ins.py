"""Which pages look like a login, a challenge or a notice."""

import pytest

from crawl_ops.parsing.parse import Parser
from crawl_ops.parsing.stand_ins import is_challenge, is_login, is_notice

FORM = "<form><label>Name</label><input name=u><input type='Password' name=p><button>Log in</button></form>"
PROSE = "<p>" + "The kettle boils a litre of water in three minutes. " * 80
PAGES = [
    ("login", f"<title>Sign in · Forge</title>{FORM}"),
    ("login", f"<title>wiki:page</title><h1>Wiki</h1><h1>Permission Denied</h1><p>Perhaps you forgot?</p>{FORM}"),
    ("login", f"<title>Intranet</title><h2>Anmeldung</h2><p>Nur für Mitarbeiter</p>{FORM}"),
    ("login", f"<title>Intranet</title><a href=/>Home</a>{FORM}"),
    ("login", f"<title>Intranet</title><p>Please log in to go on.</p>{FORM}"),
    (None, f"<title>Kettle</title><aside><h2>Log in</h2>{FORM}</aside><h1>Kettle</h1><p>It boils.</p>"),
    (None, f"<title>Kettle</title><div id=sidebar><h2>Log in</h2>{FORM}</div><p>It boils a litre of water.</p>"),
    (None, f"<title>Kettles - Forum</title><div style='display: none;'>{FORM}</div>"),
    (None, f"<title>How to build a login form</title>{FORM}{PROSE}"),
    (None, "<title>Login help</title><p>Ask us for a new password.</p>"),
    ("challenge", "<title>Just a moment...</title>"),
    ("challenge", "<title>Attention Required! | Cloudflare</title>"),
    ("challenge", "<title>example.org</title><script src='https://ct.captcha-delivery.com/c.js'></script>"),
    ("challenge", "<title>Shop</title><h1>Please verify you are a human</h1>"),
    (None, "<title>Just a moment of your time</title><p>A survey.</p>"),
    (None, f"<title>Are you a robot?</title>{PROSE}"),
    (None, "<title>Kettle</title><script src='/cdn-cgi/challenge-platform/scripts/jsd/main.js'></script>"),
    ("notice", "<title>Shop</title><h1>We'll be back soon!</h1>"),
    ("notice", "<title>Database Error</title>"),
    ("notice", "<title>Welcome to nginx!</title>"),
    ("notice", "<title>Maintenance</title>"),
    (None, "<title>Acme Lift Maintenance</title><p>Call us on 500 404 503.</p>"),
    (None, f"<title>Kettle maintenance</title>{PROSE}"),
]


@pytest.mark.parametrize(("kind", "markup"), PAGES, ids=range(len(PAGES)))
def test_a_page_is_known_by_its_looks(kind, markup):
    body = markup.encode()
    page = Parser("bot").parse("http://a.localhost/", body, {"content-type": "text/html; charset=utf-8"})
    looks = {
        "challenge": is_challenge(body, {}, (page.title, page.text)),
        "login": is_login(body, page.title, page.text),
        "notice": is_notice(body, page.text),
    }
    assert next((name for name, holds in looks.items() if holds), None) == kind


def test_a_header_gives_a_challenge_away():
    assert is_challenge(b"", {"cf-mitigated": "challenge"}) and not is_challenge(b"Forbidden", {"server": "cloudflare"})
