"""Parsing a query: words, "phrases", -word, site: and type:. Any text is a query, so nothing is a syntax error."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tantivy import Occur, Query

from crawl_ops.errors import InputError
from crawl_ops.search.analysis import composed, terms_of
from crawl_ops.search.schema import schema, whole_title
from crawl_ops.urls.key import host_of
from crawl_ops.urls.normalise import normalise

MAX_CHARACTERS, MAX_PARTS = 1000, 64

_BOOSTS = {"title": 3.0, "anchors": 1.5, "url": 1.0, "text": 1.0, "fields": 1.0}
_STEM_BOOSTS = {"title": 1.5, "text": 0.5}
_IN_ORDER_BOOSTS = {"title": 2.0, "text": 0.5}
_WHOLE_TITLE_BOOST = 4.0

_CURLY_QUOTES = re.compile("[\u201c\u201d\u201e]")
# Two dashes begin an option such as --force, which is looked for.
_PART = re.compile(
    r'(?P<minus>-(?!-))?(?:(?P<filter>site|type):(?=\S))?(?:"(?P<quoted>[^"]*)"?|(?P<bare>[^\s"]+))', re.I
)


@dataclass(frozen=True)
class Part:
    text: str
    terms: tuple[str, ...]
    """Several, as of "read-only" or of a Chinese word, must stand together."""
    quoted: bool
    excluded: bool

    def stems(self, language: str) -> list[str] | None:
        """Return the part's stems: none for a stop word, and None if it must match as it is written."""
        return None if self.quoted or len(self.terms) > 1 else terms_of(self.text, language)


@dataclass(frozen=True)
class Restriction:
    field: str
    value: str
    excluded: bool


@dataclass(frozen=True)
class Question:
    parts: tuple[Part, ...]
    restrictions: tuple[Restriction, ...]

    @property
    def wanted(self) -> list[Part]:
        return [part for part in self.parts if not part.excluded]


def read_question(typed: str) -> Question:
    if len(typed) > MAX_CHARACTERS:
        raise InputError(f"The query is longer than {MAX_CHARACTERS:,} characters. Use fewer words.")
    parts, restrictions = [], []
    for found in _PART.finditer(_CURLY_QUOTES.sub('"', composed(typed.encode(errors="replace").decode()))):
        text, excluded = found["bare"] or found["quoted"], bool(found["minus"])
        if field := (found["filter"] or "").lower():
            value = _host(text) if field == "site" else text.lower().lstrip(".")
            restrictions.append(Restriction(field, value, excluded))
        elif terms := terms_of(text):
            parts.append(Part(text, tuple(terms), found["bare"] is None, excluded))
    if len(parts) + len(restrictions) > MAX_PARTS:
        raise InputError(f"The query has more than {MAX_PARTS} words. Use fewer, or put a passage in quotes.")
    return Question(tuple(parts), tuple(restrictions))


def to_query(question: Question, languages: Sequence[str]) -> Query:
    """Build the query for a shard with these stemmed languages. Every word must match, but a page's stop words."""
    wanted = question.wanted
    lenient = [language for language in languages if any(part.stems(language) != [] for part in wanted)]
    clauses = [(Occur.Must, _any([*_matches(part, languages), *_as_stop_word(part, lenient)])) for part in wanted]
    for field in ("site", "type"):
        if values := [each.value for each in question.restrictions if each.field == field and not each.excluded]:
            # A restriction adds to the score only where nothing else does, so that the links' boost has an effect.
            allowed = _any([_term(field, value) for value in values])
            clauses.append((Occur.Must, Query.const_score_query(allowed, 0.0 if wanted else 1.0)))
    if not clauses:
        return Query.empty_query()
    clauses += [(Occur.MustNot, _any(_matches(part, languages))) for part in question.parts if part.excluded]
    clauses += [(Occur.MustNot, _term(each.field, each.value)) for each in question.restrictions if each.excluded]
    if wanted:
        title = _term("whole_title", whole_title(" ".join(part.text for part in wanted)))
        clauses.append((Occur.Should, Query.boost_query(title, _WHOLE_TITLE_BOOST)))
    if len(wanted) > 1:
        terms = [term for part in wanted for term in part.terms]
        clauses += [(Occur.Should, _boosted(field, terms, boost)) for field, boost in _IN_ORDER_BOOSTS.items()]
    return Query.boolean_query(clauses)


def _matches(part: Part, languages: Sequence[str]) -> list[Query]:
    return [_boosted(field, part.terms, boost) for field, boost in _BOOSTS.items()] + [
        _boosted(f"{field}_{language}", stems[:1], boost)
        for language in languages
        if (stems := part.stems(language))
        for field, boost in _STEM_BOOSTS.items()
    ]


def _as_stop_word(part: Part, languages: Sequence[str]) -> list[Query]:
    return [Query.const_score_query(_term("language", each), 0.0) for each in languages if part.stems(each) == []]


def _boosted(field: str, terms: Sequence[str], boost: float) -> Query:
    query = Query.phrase_query(schema(), field, list(terms)) if len(terms) > 1 else _term(field, terms[0])
    return Query.boost_query(query, boost)


def _term(field: str, value: str) -> Query:
    return Query.term_query(schema(), field, value, "freq")


def _any(queries: Sequence[Query]) -> Query:
    return Query.boolean_query([(Occur.Should, query) for query in queries])


def _host(text: str) -> str:
    url = normalise(text if "://" in text else f"http://{text.lstrip('*.')}")
    return host_of(url) if url else text.lower()
