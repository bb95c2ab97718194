"""Dates as pages, sitemaps and feeds write them."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from crawl_ops.parsing.time_zones import split_zone

_END_OF_9999 = 253_402_300_799
_YEAR_OR_MONTH = re.compile(r"(\d{4})(?:[-/](\d\d))?")
_DAY = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)")
_DAY_WITH_OFFSET = re.compile(r"\d{4}-\d\d-\d\d[+-]\d\d:\d\d")
_YEAR_LAST = re.compile(r"(?<!\d)(\d\d?)([-/.])(\d\d?)\2(\d{4})(?!\d)")
_MONTH_NAME = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_FOUR_DIGITS = re.compile(r"\d{4}")
_SHORT_YEAR = re.compile(r"(\d[ -][a-z]{3,9}[ -])(\d\d)(?![\d:])", re.IGNORECASE)


def parse_date(text: str | None) -> float | None:
    """Return the epoch seconds of a date within the years 1970 to 9999, or None if it is unclear which day is meant.

    It may be ISO 8601, RFC 822, in figures or in English. No zone, or one that is not known, means UTC.
    """
    if not text or len(text := text.strip()) > 100:
        return None
    try:
        moment = _read(text)
        seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, ArithmeticError):
        return None
    return within_range(seconds)


def within_range(seconds: float | None) -> float | None:
    return seconds if seconds is not None and 0 <= seconds <= _END_OF_9999 else None


def _read(text: str) -> datetime:
    if _DAY_WITH_OFFSET.fullmatch(text):  # XML Schema's date, whose offset fromisoformat would take for a time
        text = f"{text[:10]}T00:00{text[10:]}"
    try:
        return datetime.fromisoformat(text.upper())
    except ValueError:
        pass
    if found := _YEAR_OR_MONTH.fullmatch(text):
        return datetime(int(found[1]), int(found[2] or 1), 1)
    local, zone = split_zone(" ".join(text.split()))
    return _read_local(local).replace(tzinfo=zone)


def _read_local(text: str) -> datetime:
    """Read a date that has no zone. Raise ValueError if it is none."""
    with suppress(ValueError):
        return datetime.fromisoformat(text.upper())
    with suppress(ValueError):  # A feed's usual form, read several times faster than by dateutil.
        return datetime.strptime(text, "%a, %d %b %Y %H:%M:%S")
    text = _YEAR_LAST.sub(_year_first, text)
    if found := _DAY.search(text):
        day = datetime(int(found[1]), int(found[2]), int(found[3]))
        with suppress(ValueError, ArithmeticError):  # What follows the day may be no time, and the day still holds.
            return datetime.combine(day, _read_words(text).time())
        return day
    if not _FOUR_DIGITS.search(text):
        text = _SHORT_YEAR.sub(_with_century, text)
    if not (_MONTH_NAME.search(text) and _FOUR_DIGITS.search(text)):
        raise ValueError(f"{text} has no month or no year")
    # The weekday adds nothing, and feeds write it in any language.
    weekday, _, rest = text.partition(",")
    return _read_words(rest if weekday.isalpha() and _MONTH_NAME.search(rest) else text)


def _read_words(text: str) -> datetime:
    from dateutil.parser import parse

    # Missing parts would be today's. The year 1 is out of range, so a date without its own year is dropped.
    moment: datetime = parse(text, default=datetime(1, 1, 1), ignoretz=True)
    return moment


def _year_first(found: re.Match[str]) -> str:
    """Reorder a date such as 31/12/2024. With dots the day comes first; 01/02/2024 could be either, and is refused."""
    day, month = int(found[1]), int(found[3])
    if found[2] != "." and day <= 12 and day != month:
        if month <= 12:
            raise ValueError(f"{found[0]} is ambiguous")
        day, month = month, day
    return f"{found[4]}-{month:02}-{day:02}"


def _with_century(found: re.Match[str]) -> str:
    """Read a year of two digits as POSIX does. dateutil would go by today's date."""
    return f"{found[1]}{19 if int(found[2]) > 68 else 20}{found[2]}"
