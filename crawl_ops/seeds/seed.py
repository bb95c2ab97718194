"""One seed: its URL, options and labels, or the reason that it was refused."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from crawl_ops.settings.durations import parse_duration
from crawl_ops.urls.typed import read_url, trim, unwrap, without_secrets

_SCOPES = ("prefix", "host", "domain", "any")
_HIGHEST_SCORE = 1e30
_MOST_PAGES = 2**31 - 1
_SHOWN_CHARACTERS = 200

_SECOND_URL = re.compile(r"\shttps?://|^[^?]*[,;|]https?://", re.IGNORECASE)
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_COMMENT = re.compile(r"\s#")
_PAIR = re.compile(r"([\w.\- ]+)=(.*)", re.DOTALL)
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:[,' ][0-9]{3})+(?:\.[0-9]+)?")
_DECIMAL_COMMA = re.compile(r"[0-9]+,[0-9]+")
_AMBIGUOUS_POINT = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")
_AMBIGUOUS_COMMA = re.compile(r"[1-9][0-9]{0,2},[0-9]{3}")


class Seed(NamedTuple):
    """A normalised URL to start from. An option that is None takes the crawl's setting."""

    url: str
    score: float | None = None
    interval: float | None = None
    fixed_interval: bool = False
    scope: str | None = None
    max_pages: int | None = None
    metadata: Mapping[str, str] = {}


@dataclass(frozen=True)
class BadSeed:
    """A line that was skipped or, if `kept`, whose URL is injected in spite of a flaw.

    `line` counts from 1, and is 0 for an argument or a whole file. `text` never holds a password.
    """

    place: str
    line: int
    text: str
    reason: str
    kept: bool = False

    def __post_init__(self) -> None:
        masked = without_secrets(self.text)
        shown = masked if len(masked) <= _SHOWN_CHARACTERS else f"{masked[: _SHOWN_CHARACTERS - 3]}..."
        object.__setattr__(self, "text", shown)

    def __str__(self) -> str:
        where = f"{self.place}, line {self.line}" if self.line else self.place
        what = f'"{self.text}" {self.reason}' if self.text else self.reason
        message = f"{where}: {what}. {'The URL is kept' if self.kept else 'Skipped'}."
        # A file's text must not steer the terminal.
        return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in message)


def as_pair(field: str) -> tuple[str, str] | None:
    """Split Nutch's key=value at the first "=". Return None if the field is not such a pair."""
    pair = _PAIR.fullmatch(unwrap(field))
    return (pair[1].strip(), pair[2]) if pair else None


def is_option(name: str) -> bool:
    return _option_name(name) in _OPTIONS


def make_seed(place: str, line: int, text: str, fields: Iterable[tuple[str, str]] = ()) -> Iterator[Seed | BadSeed]:
    """Yield a report for each flaw in a typed URL and its named fields, then the seed if the URL is usable."""
    whole = unwrap(text)
    text, inline = _split_at_spaces(whole)
    try:
        if _SECOND_URL.search(text):
            raise ValueError("is more than one URL or has words before it; put each URL on a line of its own")
        url = read_url(text)
    except ValueError as error:
        # A password is only recognised, and masked, together with the "@" that ends it.
        yield BadSeed(place, line, whole, str(error))
        return
    if " " in text:
        yield BadSeed(place, line, text, "has a space, read as %20; put a tab or # before a note", kept=True)
    options: dict[str, Any] = {}
    labels: dict[str, str] = {}
    for name, written in (*inline, *fields):
        if not (value := trim(_UNSTORABLE.sub("", written))):
            continue
        if (option := _OPTIONS.get(_option_name(name))) is None:
            labels[name] = without_secrets(value) if "://" in value else value
            continue
        try:
            options |= option(unicodedata.normalize("NFKC", value))
        except ValueError as error:
            yield BadSeed(place, line, f"{name}={value}", f"{error}, so the default applies", kept=True)
    if "fixed" in options:
        options.update(interval=options.pop("fixed"), fixed_interval=True)
    yield Seed(url, **options, metadata=labels)


def _split_at_spaces(text: str) -> tuple[str, list[tuple[str, str]]]:
    """Drop a trailing comment, and split the URL from options whose tabs an editor turned into spaces."""
    if " " not in text:
        return text, []
    text = unwrap(_COMMENT.split(text, 1)[0])
    # Nutch's manual shows each tab as a backslash and a t, and people copy that.
    words = text.replace("\\t", " ").split()
    pairs = [pair for word in words[1:] if (pair := as_pair(word))]
    return (unwrap(words[0]), pairs) if pairs and len(pairs) == len(words) - 1 else (text, [])


def _option_name(name: str) -> str:
    return name.lower().replace(" ", "").replace("_", "").replace("-", "")


def _plain_number(text: str, ambiguous: re.Pattern[str]) -> str:
    """Remove a spreadsheet's digit groups or decimal comma. Raise ValueError if the number could mean two things."""
    if ambiguous.fullmatch(text):
        raise ValueError("could have decimals or thousands (write it without the separator)")
    if _GROUPED.fullmatch(text):
        return re.sub(r"[^0-9.]", "", text)
    return text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text


def _score(text: str) -> float:
    plain = _plain_number(text, _AMBIGUOUS_COMMA)
    with suppress(ValueError):
        if 0 <= (score := float(plain)) <= _HIGHEST_SCORE:
            return score
    raise ValueError("is not a number from 0 to 1e30")


def _max_pages(text: str) -> int:
    plain = _plain_number(text, _AMBIGUOUS_POINT)
    with suppress(ValueError):
        if 1 <= (pages := float(plain)) <= _MOST_PAGES and pages.is_integer():
            return int(pages)
    raise ValueError(f"is not a whole number from 1 to {_MOST_PAGES}")


def _interval(text: str) -> float:
    plain = _plain_number(text, _AMBIGUOUS_POINT)
    with suppress(ValueError):
        if (seconds := parse_duration(plain)) >= 1:
            return seconds
    raise ValueError("is not a duration from a second to 100 years, such as 3600, 12h or 30d")


def _scope(text: str) -> str:
    if text.lower() not in _SCOPES:
        raise ValueError(f"is not one of {', '.join(_SCOPES)}")
    return text.lower()


_OPTIONS: dict[str, Callable[[str], dict[str, Any]]] = {
    "score": lambda text: {"score": _score(text)},
    "nutch.score": lambda text: {"score": _score(text)},
    "interval": lambda text: {"interval": _interval(text)},
    "nutch.fetchinterval": lambda text: {"interval": _interval(text)},
    "nutch.fetchinterval.fixed": lambda text: {"fixed": _interval(text)},
    "scope": lambda text: {"scope": _scope(text)},
    "maxpages": lambda text: {"max_pages": _max_pages(text)},
}
