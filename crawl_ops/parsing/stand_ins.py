"""Pages that stand in for the one that was asked for: login forms, bot challenges and notices.

These are only signs. What they lead to is decided in `fetching/inquiries.py`, by asking other pages of the site.
"""

import re
from copy import deepcopy
from html import unescape

from crawl_ops.parsing.forms import has_password_field
from crawl_ops.parsing.main_content.extract import cut_furniture
from crawl_ops.parsing.tree import body_of, tree_of

SHORT = 3000
"""A page with more characters than this has content of its own."""
_BARE = 600
_FEW_WORDS = 40

# Cloudflare, DataDome, HUMAN, Imperva, Anubis, AWS WAF and DDoS-Guard. Their scripts on ordinary pages do not match.
_CHALLENGE_MARKS = (
    *(b"_cf_chl_opt", b"cf-browser-verification", b"captcha-delivery.com", b"px-captcha"),
    *(b"Incapsula incident ID", b'id="anubis_challenge"', b"gokuProps", b"/.well-known/ddos-guard/js-challenge"),
)
_CHALLENGE_HEADERS = {"cf-mitigated": ("challenge",), "x-amzn-waf-action": ("challenge", "captcha")}
_CHALLENGE = re.compile(
    r"\W*(?:please )?(?:(?:just a moment|one moment|one more step|attention required|security check|captcha)"
    r"(?:$|[.!…,]| \|)|checking (?:your browser|if the site connection)"
    r"|(?:verify|verifying|prove|confirm) (?:that )?you(?: are|'re) "
    r"(?:a )?(?:human|not a)|are you (?:a )?(?:robot|human)|making sure you.re not a bot|pardon our interruption"
    r"|(?:human|bot) verification|robot check)"
)
_LOGIN = re.compile(
    r"\b(?:(?:log|sign)[- ]?(?:in|on)|anmeld|einloggen|connexion|iniciar sesi|acced[ei]|inloggen|entrar|zaloguj|вход"
    r"|authenticat|unauthori[sz]ed|(?:permission|access) denied|members only|restricted|password"
    r"|session (?:has )?expired)|登录|ログイン|로그인"
)
_NOTICE = re.compile(
    r"^[^\w\n]*+(?:(?:(?:site |website )?maintenance|error|forbidden)[^\w\n]*+$|(?:404|50[0234])\b)"
    r"|^(?>.*?\baccount ).*suspended"
    r"|\b(?:(?:for|under|undergoing|in|scheduled|planned|some) maintenance|maintenance (?:mode|in progress|break)"
    r"|wartungs(?:arbeiten|modus)|en (?:maintenance|mantenimiento)|under construction|coming soon"
    r"|(?:temporarily|currently|service) (?:unavailable|down|offline|closed)|(?:right|be) back|back (?:soon|shortly)"
    r"|try again|not (?:be )?found|does(?: not|n.t) exist|went wrong|too many requests|been blocked"
    r"|(?:permission|access) denied|unauthori[sz]ed|(?:log|sign) ?in (?:to|required)|please (?:log|sign) ?in"
    r"|session (?:has )?expired|(?:server|database|fatal|critical|application) error|error establishing"
    r"|domain .{0,40}(?:for sale|expired|parked)|buy this domain|welcome to nginx|default page|it works!)",
    re.MULTILINE,
)
_HIDDEN = "script, style, [hidden], [style*='display:none' i], [style*='display: none' i], dialog:not([open])"
_HEADING = re.compile(rb"<(?:title|h1|h2)\b[^<>]*>\s*(?:<[^/<>][^<>]*>\s*){0,3}([^<]{1,200})", re.IGNORECASE)


def is_challenge(body: bytes, headers: dict[str, str], title_and_text: tuple[str, str] | None = None) -> bool:
    """Tell whether an answer asks the client to prove that it is a person's browser. An error page is not parsed."""
    if any(headers.get(name) in values for name, values in _CHALLENGE_HEADERS.items()):
        return True
    if title_and_text and len(title_and_text[1]) > _BARE:
        return False
    said = title_and_text or _headings(body)
    return any(_CHALLENGE.match(text[:80].lower()) for text in said) or any(mark in body for mark in _CHALLENGE_MARKS)


def is_login(body: bytes, title: str, text: str) -> bool:
    """Tell whether a page is there to ask for a password, and is not a page with a login box beside its content."""
    if len(text) > SHORT or not (b"assword" in body or b"ASSWORD" in body):
        return False
    page = body_of(tree_of(body)).remove(_HIDDEN)
    if not has_password_field(page):
        return False
    main = cut_furniture(deepcopy(page), title)
    headings = [*main.select("h1, h2, h3")[:1], *main.select("h1")]
    if _LOGIN.search("\n".join([title, *(heading.text for heading in headings)]).lower()):
        return True
    rest = " ".join(page.remove("form, a").strings).lower().split()
    return not rest or (len(rest) < _FEW_WORDS and _NOTICE.search(" ".join(rest)) is not None)


def is_notice(body: bytes, text: str) -> bool:
    """Tell whether a page reads like an error message or a placeholder."""
    if len(text) > SHORT:
        return False
    return _NOTICE.search("\n".join([*_headings(body), text if len(text) <= _BARE else ""]).lower()) is not None


def _headings(body: bytes) -> list[str]:
    return [unescape(text.decode(errors="replace")) for text in _HEADING.findall(body)[:3]]
