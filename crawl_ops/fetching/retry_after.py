"""The Retry-After header (RFC 9110 section 10.2.3)."""

import re
from datetime import UTC
from email.utils import parsedate_to_datetime

from crawl_ops.settings.durations import DAY

_SECONDS = re.compile(r"[0-9]+(?:\.[0-9]+)?")
# The header has no upper bound; this one only keeps the number usable in a timestamp.
_LONGEST = 10 * 365 * DAY


def retry_after(value: str | None, now: float) -> float | None:
    """Return seconds to wait from `now` (Unix time); None if the header is absent, invalid or names a past date."""
    text = (value or "").strip()
    if _SECONDS.fullmatch(text):
        return min(float(text), _LONGEST)
    try:
        date = parsedate_to_datetime(text)
        # The asctime form names no zone, and every HTTP date is in GMT.
        wait = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - now
    except (ValueError, OverflowError, IndexError):
        return None
    return min(wait, _LONGEST) if wait > 0 else None
