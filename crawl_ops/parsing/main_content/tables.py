"""Tables that Markdown can hold: a full grid, with one line of text in each cell."""

from turbohtml import Element

_GROUPS = ("thead", "tbody", "tfoot")
_MAX_FILLERS = 20
"""For each cell that a table has. One that needs more to become a grid is no table of data."""


def tidy_table(table: Element) -> None:
    """Make a table of data into a full grid, and one that only lays out a page into plain blocks."""
    groups = _children(table, _GROUPS)
    rows = [row for group in groups for row in _children(group, ("tr",))]
    cells = [_children(row, ("td", "th")) for row in rows]
    if _is_layout(table) or not _fill_grid(cells):
        for element in (
            table,
            *_children(table, ("caption",)),
            *groups,
            *rows,
            *(each for row in cells for each in row),
        ):
            element.tag = "div"


def _children(parent: Element, tags: tuple[str, ...]) -> list[Element]:
    return [child for child in parent if type(child) is Element and child.tag in tags]


def _is_layout(table: Element) -> bool:
    if table.attr("role") == "presentation" or table.find("table"):
        return True
    if table.find("th"):
        return False
    return len(table.select("td")) < 2 or table.select_one("pre, h1, h2, h3, h4, blockquote, p + p") is not None


def _fill_grid(rows: list[list[Element]]) -> bool:
    """Add an empty cell wherever a merged one reaches or a row falls short, so that values stay in their columns.

    Return False if that would take too many.
    """
    rows = [row for row in rows if row]
    most = (_MAX_FILLERS + 1) * sum(map(len, rows))
    covered: dict[int, int] = {}  # for a column, the first row that no cell above reaches into
    widths = []
    for number, row in enumerate(rows):
        column = 0
        for cell in row:
            while covered.get(column, 0) > number:
                cell.insert_before(Element("td"))
                column += 1
            width, height = (_take_span(cell, "colspan"), _take_span(cell, "rowspan")) if cell.attrs else (1, 1)
            if height > 1:
                covered.update(dict.fromkeys(range(column, column + width), number + height))
            if width > 1:
                cell.insert_after(*(Element("td") for _ in range(width - 1)))
            column += width
            if column * len(rows) > most:
                return False
        widths.append(column)
    widest = max(widths, default=0)
    for row, width in zip(rows, widths, strict=True):
        if width < widest:
            row[-1].insert_after(*(Element("td") for _ in range(widest - width)))
    return True


def _take_span(cell: Element, name: str) -> int:
    text = (cell.attr(name) or "").strip()
    cell.attrs.pop(name, None)
    span = int(text) if text.isdecimal() and len(text) < 5 else 1
    # A colspan of 99 or 100 is a way of saying "the rest of the row".
    return 1 if span < 1 or (name == "colspan" and span > 50) else span
