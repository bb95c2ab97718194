"""Tidy extracted text: white space, short fields and language tags."""

import re

MAX_TEXT = 10_000_000
"""Characters read from a document, which can unpack to far more than was fetched."""
MAX_FIELD = 2000
"""Characters kept of a title or description."""
_SPACES = re.compile("   *+")
_BREAK_AFTER_ASCII = re.compile("\u200b(?<=[!-~].)")
_LANGUAGE = re.compile(r"[a-z]{2,3}(?:-[a-z0-9]{1,8}){0,4}")


def tidy_lines(text: str) -> str:
    """Lines with single spaces between their words, and no empty ones."""
    # Twice as fast as splitting into words.
    for space in "\t\xa0\r\f":
        text = text.replace(space, " ")
    lines = "\n".join(filter(None, map(str.strip, without_break_hints(text).split("\n"))))
    return _SPACES.sub(" ", lines)


def without_break_hints(text: str) -> str:
    """Drop NUL and the marks that say where a word may break. U+200B stays in scripts such as Thai, to part words."""
    for mark in "\xad\u2060\0":
        if mark in text:  # Far faster than a replacement that finds nothing.
            text = text.replace(mark, "")
    return _BREAK_AFTER_ASCII.sub("", text) if "\u200b" in text else text


def tidy_field(text: str | None) -> str | None:
    return " ".join(text.replace("\0", " ").split())[:MAX_FIELD] or None if text else None


def language_tag(text: str | None) -> str | None:
    """The first language of a declaration as a BCP 47 tag in lower case, such as `pt-br`."""
    if not text:
        return None
    tag = text.partition(",")[0].strip().lower().replace("_", "-")
    return tag if _LANGUAGE.fullmatch(tag) else None
