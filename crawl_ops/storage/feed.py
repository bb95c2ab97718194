"""The change feed: which keys changed since a consumer last looked."""

import json
import re
from dataclasses import dataclass
from typing import Self

from crawl_ops.errors import InputError, MissingFileError
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.database import downloaded_sql
from crawl_ops.storage.manifest import Manifest, manifest_path

_COMMIT_CHARS = 12
_CURSOR = re.compile(r"([0-9a-f]{1,64})-([0-9]{1,18})(?:-([0-9a-f]{1,64}))?")


@dataclass(frozen=True)
class Cursor:
    """The version that a consumer has seen. Make it with `Cursor.at(master)`."""

    crawl_id: str
    version: int
    commit: str = ""
    """Tells this version from the one with its number in a restored backup that was crawled on."""

    @classmethod
    def at(cls, master: Manifest) -> Self:
        return cls(master.crawl_id, master.version, master.commit_id[:_COMMIT_CHARS])

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _CURSOR.fullmatch(text.strip())
        if not match:
            raise InputError(f"{text[:80]!r} is not a cursor. Give the one that came with the last changes you read.")
        return cls(match[1], int(match[2]), match[3] or "")

    def __str__(self) -> str:
        return f"{self.crawl_id}-{self.version}" + (f"-{self.commit}" if self.commit else "")


def why_start_over(crawl: Crawl, master: Manifest, cursor: Cursor | None) -> str | None:
    """Why the feed cannot lead from the cursor to the master; None if it can."""
    if cursor is None:
        return "there is no cursor"
    if cursor.crawl_id != master.crawl_id:
        return "the cursor is from another crawl"
    if cursor.version > master.version:
        return "the cursor is ahead of the crawl, which may have been restored from a backup"
    if cursor.version < master.feed_start:
        return "the cursor has expired"
    if cursor.commit and not _commit_id(crawl, master, cursor.version).startswith(cursor.commit):
        return "the cursor's version is not in this crawl's history, which may have been restored from a backup"
    return None


def changed_keys_sql(crawl: Crawl, master: Manifest, cursor: Cursor | None, pages_only: bool) -> str | None:
    """SQL in brackets for the distinct `key, url` changed since the cursor. None means start over.

    With `pages_only`, those whose live page changed, came or went, or whose duplicate state changed.
    """
    changes = changes_sql(crawl, master, cursor, pages_only)
    return changes and f"(SELECT key, url FROM {changes})"


def changes_sql(crawl: Crawl, master: Manifest, cursor: Cursor | None, pages_only: bool) -> str | None:
    """As `changed_keys_sql`, with `had_page`: whether the key had a live page at the cursor."""
    if cursor is None or why_start_over(crawl, master, cursor):
        return None
    files = [changes.file for changes in master.feed if changes.version > cursor.version]
    if not files:
        return "(SELECT '' AS key, '' AS url, false AS had_page LIMIT 0)"
    return f"""(
        SELECT key, arg_max(url, file_index) AS url, arg_min(old_page_segment IS NOT NULL, file_index) AS had_page
        FROM {downloaded_sql(crawl, files)} {"WHERE page_changed" if pages_only else ""} GROUP BY key)"""


def _commit_id(crawl: Crawl, master: Manifest, version: int) -> str:
    if version == master.version:
        return master.commit_id
    try:
        # Not as a Manifest: clean-up leaves of an old one little but its commit id.
        return str(json.loads(crawl.fs.read(manifest_path(version)))["commit_id"])
    except (MissingFileError, ValueError, KeyError, TypeError):
        return ""
