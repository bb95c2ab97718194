"""Rows from release 0.1 have a message where later ones also have a code. Their words are read here, and only here."""

from crawl_ops.storage.statuses import ParseState, Reason

_REASON = f"""CASE WHEN {{0}} = 'disallowed by robots.txt' THEN '{Reason.DISALLOWED}'
    WHEN {{0}} = 'outside scope.mode' THEN '{Reason.OUT_OF_SCOPE}'
    WHEN {{0}} = 'deeper than scope.max_depth' THEN '{Reason.TOO_DEEP}' END"""
_PARSE_STATE = f"""CASE WHEN note = 'not parsed: fetch.parse is false' THEN '{ParseState.SKIPPED}'
    WHEN starts_with(note, 'not parsed') THEN '{ParseState.FAILED}' ELSE '{ParseState.PARSED}' END"""
_CODES = (
    ("reason_code", "reason", _REASON.format("reason")),
    ("reason_code", "error", _REASON.format("error")),
    ("parse_state", "note", _PARSE_STATE),
)


def with_codes(rows: str, columns: list[str]) -> str:
    """Return SQL for some rows that have these columns, with each code that is null worked out from its words."""
    codes = [f"coalesce({code}, {sql}) AS {code}" for code, words, sql in _CODES if {code, words} <= set(columns)]
    return f"(SELECT * REPLACE ({', '.join(codes)}) FROM {rows})" if codes else rows
