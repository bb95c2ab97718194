"""Crawler traps that show in their content: a page that says what the page before it said, and leads to more."""

from collections import Counter
from collections.abc import Iterable

from crawl_ops.urls.key import host_of, origin_of

MAX_REPEATS = 50
"""How many pages may repeat one text before their links are cut. A gallery's pages may differ only in their images."""
_REMEMBERED_TEXTS = 10_000


class Repeats:
    """Counts the pages that repeat the text of the page that they were found on."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, int]] = Counter()

    def count(self, url: str, text: int, before: int) -> int:
        """Count one more. `before` is the count that came with its link, which outlasts this process."""
        if len(self._counts) > _REMEMBERED_TEXTS:
            self._counts.clear()
        key = host_of(url), text
        self._counts[key] = max(self._counts[key], before) + 1
        return self._counts[key]


def is_trap(url: str, repeats: int, targets: Iterable[str]) -> bool:
    """Tell whether the links of a repeated page would breed more of it.

    They would if one is the relative link that led here, applied again: from /help/faq to /help/help/faq.
    """
    *folders, name = url.removeprefix(origin_of(url)).partition("?")[0].split("/")
    if repeats > MAX_REPEATS or len(folders) < 2:
        return repeats > MAX_REPEATS
    paths = (target.partition("?")[0] for target in targets)
    return any(path.endswith(f"/{folders[-1]}/{name}") and path.count("/") > len(folders) + 2 for path in paths)
