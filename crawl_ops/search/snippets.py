"""The passage of a page that best shows why it matched."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from crawl_ops.search.analysis import STEMMED, tokens_of
from crawl_ops.search.query import Part, Question

_LENGTH, _LEAD = 240, 60
_SEARCHED, _CANDIDATES = 300_000, 40


@dataclass(frozen=True)
class Snippet:
    text: str
    highlights: tuple[tuple[int, int], ...]
    """Start and end, in characters."""

    def pieces(self) -> Iterator[tuple[str, bool]]:
        """Yield the text in order, with whether each piece is highlighted."""
        done = 0
        for start, end in self.highlights:
            yield self.text[done:start], False
            yield self.text[start:end], True
            done = end
        yield self.text[done:], False


def snippet_of(text: str, question: Question, language: str) -> Snippet:
    """Choose and highlight a passage. Only it is analysed; Tantivy's own generator would analyse the whole page."""
    stemmed = language if language in STEMMED else None
    parts = [part for part in question.wanted if not stemmed or part.stems(stemmed) != []] or question.wanted
    start = _best_start(text[:_SEARCHED], parts, stemmed)
    passage, cut = text[start : start + _LENGTH], start + _LENGTH < len(text)
    if cut and (space := passage.rfind(" ", -20)) > 0:
        passage = passage[:space]
    shown = "… " * bool(start) + " ".join(passage.split()) + " …" * cut
    return Snippet(shown, _highlights(shown, parts, stemmed))


def _best_start(text: str, parts: list[Part], language: str | None) -> int:
    """Find a start shortly before the first place where most of the parts stand close together."""
    lowered = text.replace("\u0130", "i").lower()  # The one letter whose lower case is longer.
    found = sorted(
        (match.start(), number)
        for number, part in enumerate(parts)
        for match in islice(re.finditer(_pattern(part, language), lowered), 20 * _CANDIDATES)
        if _begins_word(lowered, match.start())
    )
    if not found:
        return 0

    def parts_near(at: int) -> int:
        near = found[at : at + _CANDIDATES]
        return len({number for place, number in near if place < found[at][0] + _LENGTH - 2 * _LEAD})

    place = found[max(range(min(len(found), 5 * _CANDIDATES)), key=parts_near)][0]
    if place <= _LEAD:
        return 0
    gap = re.search(r"\s", text[place - _LEAD : place])
    return place - _LEAD + (gap.end() if gap else 0)


def _begins_word(text: str, at: int) -> bool:
    return not (at and text[at].isascii() and text[at - 1].isalnum() and text[at - 1].isascii())


def _pattern(part: Part, language: str | None) -> str:
    if len(part.terms) > 1:
        return r"[\W_]{0,8}".join(map(re.escape, part.terms))
    forms = [part.terms[0], part.text.lower(), *((language and part.stems(language)) or ())]
    shortest = min(forms, key=len)
    return "|".join(map(re.escape, {shortest, *(form for form in forms if not form.startswith(shortest))}))


def _highlights(text: str, parts: list[Part], language: str | None) -> tuple[tuple[int, int], ...]:
    tokens = tokens_of(text)
    terms = tuple(token.text for token in tokens)
    spans = [
        (tokens[at].char_offset_from, tokens[at + len(part.terms) - 1].char_offset_to)
        for part in parts
        for at, term in enumerate(terms)
        if term == part.terms[0] and terms[at : at + len(part.terms)] == part.terms
    ]
    if language:
        stems = {stem for part in parts for stem in part.stems(language) or ()}
        stemmed = tokens_of(text, language)
        spans += [(token.char_offset_from, token.char_offset_to) for token in stemmed if token.text in stems]
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return tuple(joined)
