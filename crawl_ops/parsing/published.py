"""When a page was published: as it declares, or else as it shows beside its headline."""

import re
import time
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from itertools import chain

from turbohtml import Element
from turbohtml.extract import dates

from crawl_ops.parsing.dates import parse_date
from crawl_ops.parsing.record import Parsed

_DECLARATIONS = (
    *("article:published_time", "datepublished", "citation_publication_date", "citation_date", "dcterms.issued"),
    *("dc.date.issued", "pubdate", "publishdate", "dcterms.created", "dcterms.date", "dc.date", "date"),
)
_OTHER_DECLARATION = re.compile(r"(?:publi(?:shed|sh|cation)|pub|created?)(?:[-_.]?(?:date|time|at))?$|[.:]date$")
_DAY_IN_URL = re.compile(r"/((?:19|20)\d\d)[/-](\d\d)[/-](\d\d)(?!\d)")
_YEAR = re.compile(r"(?:19|20)[0-9][0-9](?![0-9])")
_WRITTEN_DAY = re.compile(
    r"\b(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})(?!\d)|(?<!\d)\d{4} ?[年년] ?\d\d? ?[月월] ?\d\d?"
    r"|\b(?:\d\d?(?:\.|st|nd|rd|th|er)? (?:de |of )?[^\W\d]{3,10}\.?,?(?: de)?"
    r"|[^\W\d]{3,9}\.? \d\d?(?:st|nd|rd|th)?,?) \d{4}"
)
_YEAR_OR_MONTH_SIGN = re.compile(" ?[年년月월] ?")
_UPDATE = re.compile(r"updat|modif|edited|reviewed|aktualis|geändert|mis à jour|actualiz", re.IGNORECASE)
_TITLE_END = re.compile(" [-|\u2013—·:] ")
_BYLINE = 120
"""The longest line that may date a page. A date in a paragraph is one that the story tells of."""
_BEFORE, _AFTER = 200, 1000


def declared_date(meta: Mapping[str, str]) -> float | None:
    """Return the date that a page gives in `<meta>` or JSON-LD, whose values `meta` has by their names."""
    others = (value for name, value in meta.items() if _OTHER_DECLARATION.search(name[-30:]))
    return _first(chain(map(meta.get, _DECLARATIONS), others))


def shown_date(body: Element, parsed: Parsed, url: str) -> float | None:
    """Return the date that a page marks up, has in its URL, or shows near its headline. A list of stories has none."""
    times, articles, headline = [], [], ""
    for element in body.iter_elements(("time", "article", "h1")):
        if element.tag == "time":
            times.append(element)
        elif element.tag == "article":
            articles.append(element)
        elif not headline or headline not in (parsed.title or ""):
            headline = " ".join(element.to_text().strip().partition("\n")[0].split()) or headline
    marked = [each for each in times if "pubdate" in each.attrs or each.attr("itemprop") == "datePublished"]
    if len(articles) == 1:
        marked += [each for each in times if each.closest("article")][:1]
    in_url = _DAY_IN_URL.search(parsed.canonical or url)
    found = _first([*(each.attr("datetime") or each.text for each in marked[:3]), in_url and "-".join(in_url.groups())])
    if found is None:
        found = _near_headline(parsed.text or "", headline or _TITLE_END.split(parsed.title or "")[0], times)
    if found is None and len(articles) < 2 and len({each.text for each in times[:3]}) == 1:
        found = parse_date(times[0].attr("datetime"))
    return found


def _near_headline(text: str, headline: str, times: list[Element]) -> float | None:
    near, start = "", -1
    for _ in range(3):  # It may stand in a breadcrumb trail too.
        if headline and (start := text.find(headline, start + 1)) >= 0:
            end = start + len(headline)
            near += f"{text[end : end + _AFTER]}\n{text[max(start - _BEFORE, 0) : start]}\n"
        else:
            break
    if not (times or "19" in near or "20" in near):
        return None
    exact = {" ".join(each.text.split()): each.attr("datetime") for each in reversed(times[:50])}
    lines = [line for line in near.split("\n") if len(line) <= _BYLINE and (times or _YEAR.search(line))]
    # The day of an update is better than none, for a page that shows no other.
    days = (day for line in sorted(lines, key=lambda line: bool(_UPDATE.search(line))) for day in _days_in(line, exact))
    return next((day for day in days if day is not None and day <= time.time() + 86_400), None)


def _days_in(line: str, exact: Mapping[str, str | None]) -> Iterator[float | None]:
    yield from (parse_date(moment) for shown, moment in exact.items() if shown and shown in line)
    for written in _WRITTEN_DAY.findall(line):
        if (day := parse_date(_YEAR_OR_MONTH_SIGN.sub("-", written))) is None and any(map(str.isalpha, written)):
            # turbohtml knows the months of more languages.
            found = dates(f"<time>{escape(written)}</time>")
            day = found and parse_date(found.date)
        yield day


def _first(texts: Iterable[str | None]) -> float | None:
    return next((date for date in map(parse_date, texts) if date is not None), None)
