"""From an attempt to a row of a chunk: decode, compare with the stored copy, parse."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from crawl_ops.fetching.jobs import Attempt, body_limit, parse_head
from crawl_ops.parsing.codings import decode_body
from crawl_ops.parsing.record import Parsed, Unparsed
from crawl_ops.storage.schemas import micros
from crawl_ops.storage.statuses import STORED, Outcome, ParseState
from crawl_ops.urls.key import key_of

Row = dict[str, Any]
Parse = Callable[[Attempt, bytes, dict[str, str]], Parsed]

_MAX_VALIDATOR = 500


@dataclass(frozen=True)
class RowMaker:
    segment: str
    max_bytes: int
    parse: Parse

    def row(self, attempt: Attempt) -> Row:
        row: Row = {
            "url": attempt.url,
            "key": key_of(attempt.url),
            "segment": self.segment,
            "fetched_at": micros(attempt.at),
            "http_status": attempt.status,
            "error": attempt.error,
            "reason_code": attempt.reason_code,
            "outcome": attempt.outcome,
            "elapsed": attempt.elapsed,
            "address": attempt.address,
            "depth": attempt.depth,
            "hops": attempt.hops,
            "site": attempt.site,
            "score": attempt.score,
            "kind": attempt.kind,
            "redirect": attempt.redirect,
        }
        if attempt.outcome in STORED and attempt.stored:
            row.update(attempt.stored)
            self._add_parse(row, attempt, attempt.body, row["headers"], row["truncated_by"], row["signature"])
        elif attempt.outcome in STORED:
            self._add_content(row, attempt, _joined(attempt.head))
        elif attempt.outcome == Outcome.NOTMODIFIED:
            row.update(_validators(_joined(attempt.head)))
        return row

    def _add_content(self, row: Row, attempt: Attempt, headers: dict[str, str]) -> None:
        decoded = decode_body(
            attempt.body, headers.get("content-encoding", ""), body_limit(attempt.kind, self.max_bytes)
        )
        body, cut_by = decoded.body, "length" if decoded.over_limit else attempt.cut_by
        if cut_by is None and (decoded.incomplete or attempt.status == 206):
            cut_by, row["error"] = "disconnect", "the body is incomplete"
        row["size"] = len(attempt.body)
        # Nutch's signature: empty pages are not each other's duplicates.
        signature = hashlib.md5(body or attempt.url.encode(), usedforsecurity=False).digest()
        if cut_by in ("time", "disconnect"):
            row["outcome"] = Outcome.RETRY.value if attempt.has_copy or not body else Outcome.PARTIAL.value
        else:
            row.update(_validators(headers), outcome=Outcome.FETCHED.value)
            if attempt.has_copy and signature == attempt.old_signature:
                row["outcome"] = Outcome.NOTMODIFIED.value
        if row["outcome"] in STORED:
            self._add_parse(row, attempt, body, headers, cut_by, signature)

    def _add_parse(
        self, row: Row, attempt: Attempt, body: bytes, headers: dict[str, str], cut_by: str | None, signature: bytes
    ) -> None:
        is_list = cut_by and attempt.kind == "sitemap" and b"<" not in body[:200]
        parsed = self.parse(attempt, body[: body.rfind(b"\n") + 1] if is_list else body, headers)
        if parsed.refresh and attempt.stored and attempt.has_copy:
            # Only a fetch changes a record's status, so until the next one the target is a link.
            if all(link[0] != parsed.refresh for link in parsed.links):
                parsed.links.append((parsed.refresh, "", False, False, None))
        elif parsed.refresh:
            outcome = Outcome.REDIR_PERM if parsed.refresh_permanent else Outcome.REDIR_TEMP
            row.update(outcome=outcome.value, redirect=parsed.refresh, etag=None, last_modified=None, signature=None)
            return
        row.update(signature=signature, headers=headers, content=body, truncated=bool(cut_by), truncated_by=cut_by)
        row.update(parsed_columns(parsed))


def parsed_columns(parsed: Parsed) -> Row:
    return {
        "kind": parsed.kind,
        "canonical": parsed.canonical,
        "empty": not (parsed.text or parsed.links or parsed.note),
        "content_type": parsed.content_type,
        "charset": parsed.charset,
        "title": parsed.title,
        "text": parsed.text,
        "language": parsed.language,
        "description": parsed.description,
        "published": micros(parsed.published),
        "markdown": parsed.markdown,
        "noindex": parsed.noindex,
        "note": parsed.note,
        "parse_state": _parse_state(parsed).value,
        "failed_plugins": [parsed.plugin] if isinstance(parsed, Unparsed) and parsed.plugin else None,
        "links": parsed.links,
    }


def _parse_state(parsed: Parsed) -> ParseState:
    if isinstance(parsed, Unparsed):
        return ParseState.SKIPPED if parsed.skipped else ParseState.FAILED
    return ParseState.PARSED


def _joined(head: bytes) -> dict[str, str]:
    headers: dict[str, str] = {}
    for name, value in parse_head(head):
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    headers.pop("set-cookie", None)  # It may hold a session, and secrets are never stored.
    return headers


def _validators(headers: dict[str, str]) -> Row:
    """Pick out ETag and Last-Modified. They go back out in a header, so only plain text is kept."""
    found = {"etag": headers.get("etag", ""), "last_modified": headers.get("last-modified", "")}
    return {name: text for name, text in found.items() if 0 < len(text) < _MAX_VALIDATOR and text.isprintable()}
