"""Login forms: what a browser would post, and whether a page is a logged-in one."""

from collections.abc import Mapping
from typing import NamedTuple

from turbohtml import Document, Element, Node

from crawl_ops.urls.normalise import normalise

_BUTTONS = "input[type=submit i], button:not([type]), button[type=submit i]"


class Form(NamedTuple):
    action: str
    values: list[tuple[str, str]]


def filled_in(page: Document, url: str, given: Mapping[str, str]) -> Form | None:
    """Fill in the form that has most of the given fields. It keeps its hidden ones and its first button's value."""

    def fit(form: Element) -> tuple[int, int]:
        names = {node.attr("name") for node in form.select("input, select, textarea")}
        # Of a login form and a sign-up form with the same fields, the login has fewer besides.
        return len(names & set(given)), -len(names)

    form = max(page.select("form"), key=fit, default=None)
    if form is None or not fit(form)[0]:
        return None
    nodes = [*form.select("input[type=hidden i], input[checked]"), *form.select(_BUTTONS)[:1]]
    own = [(node.attr("name"), node.attr("value") or "") for node in nodes if "disabled" not in node.attrs]
    base = page.select_one("base[href]")
    base_url = (base and normalise(base.attr("href") or "", url)) or url
    action = normalise(reference, base_url) if (reference := (form.attr("action") or "").strip()) else url
    return Form(action or url, [*((name, value) for name, value in own if name and name not in given), *given.items()])


def has_password_field(page: Node) -> bool:
    return page.select_one("input[type=password i]") is not None


def shows(check: str, body: bytes, text: str) -> bool:
    """Tell whether a page has some words, in its markup or in its text."""
    return check.encode() in body or "".join(check.split()) in "".join(text.split())
