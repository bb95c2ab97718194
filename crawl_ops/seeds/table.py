"""Seed files with columns: finding the delimiter, the header and the URL column, and reading the rows."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from crawl_ops.seeds.seed import BadSeed, Seed, as_pair, is_option, make_seed
from crawl_ops.settings.textfile import LONGEST_LINE
from crawl_ops.urls.typed import names_a_host, trim, unwrap

Line = tuple[int, str]
Row = tuple[int, list[str]]

_DELIMITERS = "\t,;|"
_MOST_LINES_IN_A_CELL = 100
_WEB_SCHEME = re.compile(r"https?://", re.IGNORECASE)
# Best first, for a table with several columns of URLs.
_URL_HEADINGS = [
    re.compile(rf"(?:{words})s?")
    for words in (
        "url|uri|(?:seed|start|page|site|website) ?url|seed",
        "link|loc|address|web ?address|web ?site|home ?page|site|page|domain|host|hostname",
        r"(?:\w+ ){1,2}url",
    )
]


class SeedTable(NamedTuple):
    delimiter: str
    url_column: int
    header_line: int
    """0 where there is no header."""
    names: tuple[str, ...]


def is_url_heading(cell: str) -> bool:
    return _heading_rank(cell) < len(_URL_HEADINGS)


def find_table(head: list[Line], named_csv: bool) -> SeedTable | None:
    """Find a table's layout from a file's first lines. Return None for a plain list, whose URLs may hold commas."""
    text = "".join(line for _, line in head)
    found = [fit for mark in _DELIMITERS if mark in text and (fit := _fit(head, mark, named_csv))]
    return max(found, key=lambda fit: fit[0])[1] if found else None


def _fit(head: list[Line], delimiter: str, named_csv: bool) -> tuple[tuple[int, ...], SeedTable] | None:
    """Try a delimiter. Return a rank for how well it fits and the layout, or None if it gives no table."""
    rows = [(number, cells) for number, cells in _rows(head, delimiter) if any(cells)]
    named = next((row for row in rows if _is_named_header(row, rows)), None)
    body = [(n, cells) for n, cells in rows if n > (named[0] if named else 0) and not _is_comment(cells)]
    column = _url_column(body, named[1] if named else [])
    if column is None:
        return None
    good = [(number, cells) for number, cells in body if _likeness(_cell(cells, column))]
    header = named or _header_above(body, good, column)
    if header is None and not _has_columns([cells for _, cells in good], column, delimiter, named_csv, head):
        return None
    # A URL that is followed by Nutch's fields, one of which has the delimiter in its value.
    if header is None and any(as_pair(_cell(cells, column).partition("\t")[2]) for _, cells in good):
        return None
    line, names = header or (0, [])
    fitting = sum(len(cells) == len(names) for _, cells in good)
    return (named is not None, len(good), fitting, len(names)), SeedTable(delimiter, column, line, _names(names))


def _is_named_header(row: Row, rows: list[Row]) -> bool:
    number, cells = row
    if len(cells) < 2 or not any(map(is_url_heading, cells)) or any(_likeness(cell) == 2 for cell in cells):
        return False
    # A header may be written as a comment, but a comment that mentions a URL is seldom a header.
    below = [other for n, other in rows if n > number and any(map(_likeness, other))]
    if _is_comment(cells) or not any(_heading_rank(cell) == 0 for cell in cells):
        above = any(n < number and not _is_comment(other) and any(map(_likeness, other)) for n, other in rows)
        return not above and _mostly(len(other) == len(cells) for other in below)
    return True


def _url_column(body: list[Row], names: list[str]) -> int | None:
    weights: Counter[int] = Counter()
    for _, cells in body:
        weights.update({index: weight for index, cell in enumerate(cells) if (weight := _likeness(cell))})
    for index, name in enumerate(names):
        if _heading_rank(name) == 0 and (weights[index] or not weights):
            return index
    likely = [index for index, weight in weights.items() if weight * 3 > max(weights.values())]
    return min(likely, key=lambda index: (_heading_rank(_cell(names, index)), -weights[index], index), default=None)


def _header_above(body: list[Row], good: list[Row], column: int) -> Row | None:
    """Find the header: the fullest row of words above the first URL that is as wide as the rows of URLs."""
    if not good:
        return None
    width = Counter(len(cells) for _, cells in good).most_common(1)[0][0]
    above = [
        (number, cells)
        for number, cells in body
        if number < good[0][0] and len(cells) >= width > 1 and _cell(cells, column) and sum(map(bool, cells)) > 1
        if "://" not in cells[column] and not any(map(as_pair, cells))
    ]
    return max(above, key=lambda row: (len(row[1]) == width, sum(map(bool, row[1])), -row[0]), default=None)


def _has_columns(rows: list[list[str]], column: int, delimiter: str, named_csv: bool, head: list[Line]) -> bool:
    """Tell whether the delimiter separates cells, and is not part of the URLs, in a file with no header."""
    if column > 0:
        return not any(_likeness(cells[0]) for cells in rows)
    if delimiter == "\t" or not _mostly(len(cells) > 1 for cells in rows):
        return False
    marked = sum(f'"{delimiter}' in line or f"{delimiter} " in line or f'{delimiter}"' in line for _, line in head)
    pathless = any(len(cells) > 1 and "/" not in cells[0].split("//")[-1].rstrip("/") for cells in rows)
    return named_csv or pathless or marked * 2 > len(rows) or not any(any(cells[1:]) for cells in rows)


def read_table(place: str, lines: Iterable[Line], table: SeedTable) -> Iterator[Seed | BadSeed]:
    for number, cells in _rows(lines, table.delimiter):
        text = _cell(cells, table.url_column)
        if number == table.header_line or not any(cells) or _is_comment(cells):
            continue
        if number < table.header_line:
            if _likeness(text) == 2:
                yield BadSeed(place, number, text, f"is above the header in line {table.header_line}")
        elif not text:
            yield BadSeed(place, number, table.delimiter.join(cells), f"has no URL in column {table.url_column + 1}")
        elif text != _cell(table.names, table.url_column):
            yield from read_row(place, number, cells, table.url_column, table.names)


def read_row(
    place: str, number: int, cells: list[str], url_column: int = 0, names: tuple[str, ...] = ()
) -> Iterator[Seed | BadSeed]:
    """Yield a row's flaws and its seed. A cell takes its heading's name; with no heading it must be key=value."""
    text = cells[url_column]
    if sum(map(len, cells)) + len(cells) > LONGEST_LINE:
        yield BadSeed(place, number, text, f"is in a line of {LONGEST_LINE} characters or more")
        return
    fields, flaws = [], []
    for index, cell in enumerate(cells):
        if index == url_column or not cell:
            continue
        name, pair = _cell(names, index), as_pair(cell) if "=" in cell else None
        if pair and (not name or is_option(pair[0])):
            fields.append(pair)
        elif name:
            fields.append((name, cell))
        elif names and index >= len(names):
            flaws.append((cell, "is beyond the header's last column and is ignored; quote cells that hold a delimiter"))
        elif _WEB_SCHEME.match(cell):
            flaws.append((cell, f"is a second URL and is ignored; only column {url_column + 1} is crawled"))
    for result in make_seed(place, number, text, fields):
        if isinstance(result, Seed):
            yield from (BadSeed(place, number, cell, reason, kept=True) for cell, reason in flaws[:1])
        yield result


def _rows(lines: Iterable[Line], delimiter: str) -> Iterator[Row]:
    """Split lines into cells as csv.reader does, except that an unclosed quote spoils only its own line."""
    source = iter(lines)
    ahead: deque[Line] = deque()
    while entry := (ahead.popleft() if ahead else next(source, None)):
        number, line = entry
        if '"' not in line:
            cells = line.split(delimiter)
        else:
            ahead.extend(islice(source, _MOST_LINES_IN_A_CELL - len(ahead)))
            cells = _quoted_row(line, ahead, delimiter)
        yield number, [trim(cell) for cell in cells]


def _quoted_row(line: str, ahead: deque[Line], delimiter: str) -> list[str]:
    """Parse the row that starts at `line`, and remove from `ahead` the further lines that its cells span."""
    further = () if line.startswith("#") else (f"{text}\n" for _, text in ahead)
    reader = csv.reader(chain([f"{line}\n"], further), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        cells = next(reader)
    except csv.Error:
        if line.count('"') % 2:
            return [trim(cell).strip('"') for cell in line.split(delimiter)]
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    for _ in range(reader.line_num - 1):
        ahead.popleft()
    return cells


def _names(header: list[str]) -> tuple[str, ...]:
    """Return the headings, with repeated ones numbered so that no label hides another."""
    seen: Counter[str] = Counter()
    names = []
    for cell in header:
        name = unwrap(cell.lstrip("#"))
        seen[name] += 1
        names.append(f"{name}_{seen[name]}" if name and seen[name] > 1 else name)
    return tuple(names)


def _heading_rank(cell: str) -> int:
    words = unwrap(cell.lstrip("#")).lower().replace("_", " ").replace("-", " ").rstrip(":")
    return next((rank for rank, names in enumerate(_URL_HEADINGS) if names.fullmatch(words)), len(_URL_HEADINGS))


def _likeness(cell: str) -> int:
    """Rate how much a cell looks like a URL: 2 if it has a web scheme, 1 for a bare host, else 0."""
    text = unwrap(cell)
    if _WEB_SCHEME.match(text):
        return 2
    return int(("." in text or "localhost" in text) and "=" not in text.partition("/")[0] and names_a_host(text))


def _is_comment(cells: list[str]) -> bool:
    """Tell whether a row is a comment. A first cell such as #12 is a row number, not a comment."""
    return cells[0].startswith("#") and not cells[0][1:].isdigit()


def _cell(cells: list[str] | tuple[str, ...], index: int) -> str:
    return cells[index] if index < len(cells) else ""


def _mostly(facts: Iterable[bool]) -> bool:
    return sum(1 if fact else -1 for fact in facts) > 0
