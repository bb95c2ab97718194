"""Code as its author wrote it: without line numbers, and with its language."""

import re
from itertools import islice

from turbohtml import Element, Text

# The conventions of HTML itself, Prism, highlight.js, Sphinx, GitHub, Pandoc, MediaWiki and SyntaxHighlighter.
_LANGUAGE_IN_CLASS = re.compile(
    r"(?:^|\s)(?:language-|lang-|(?:mw-)?highlight-(?:source-|lang-|text-)?|brush: ?|sourceCode )([\w+#-]{1,30})"
)
_LANGUAGE = re.compile(r"[\w+#-]{1,30}")
_NO_LANGUAGE = frozenset({"default", "none", "plain", "plaintext", "text", "undefined"})
_LINE_NUMBERS = ".linenos, .lineno, .ln, .lnt, .line-number, .linenumber, .line-numbers-rows, .gutter"


def remove_gutters(body: Element) -> None:
    """Replace each table of line numbers and code by the code. Call it while the white space is still as written."""
    for table in body.select("table"):
        _remove_gutter(table)


def tidy_code(main: Element) -> None:
    for pre in main.select("pre"):
        language = _language(pre)
        for number in pre.select(_LINE_NUMBERS):
            if _is_numbers(number):
                number.extract()
        code = Element("code", {"class": f"language-{language}"} if language else None, [Text(pre.text)])
        pre.clear()
        pre.attrs.pop("class", None)
        pre.append(code)
    # Sphinx sets a signature's parameters in italics, whose asterisks would run into those of *args.
    for signature in main.select("dt.sig, dt:has(> .descname, > .sig-param)"):
        signature.remove("a.headerlink, a:has(.viewcode-link)")
        code = Element("code", None, [Text(signature.text.strip())])
        signature.clear()
        signature.append(code)


def _language(pre: Element) -> str | None:
    """Return the language that the code, the block or one of the nearest wrappers names."""
    for element in (pre.find("code"), pre, *islice(pre.ancestors, 3)):
        if isinstance(element, Element):
            in_class = _LANGUAGE_IN_CLASS.search(element.attr("class") or "")
            name = element.attr("data-language") or element.attr("data-lang") or (in_class and in_class[1])
            if name and _LANGUAGE.fullmatch(name) and element.tag not in ("body", "html"):
                return None if name.lower() in _NO_LANGUAGE else name.lower()
    return None


def _remove_gutter(table: Element) -> None:
    if table.find("th") or not (table.find("pre") or table.select_one("td[class*=code]")):
        return
    rows = [row.select(":scope > td") for row in table.select("tr")]
    if not rows or not all(len(cells) == 2 and _is_numbers(cells[0]) for cells in rows):
        return
    if len(rows) == 1 and (pre := rows[0][1].find("pre")):
        table.replace_with(pre)
    else:
        lines = [line for _, code in rows for line in code.select(":scope > div > div") or [code]]
        table.replace_with(Element("pre", None, [Text("\n".join(line.text.rstrip() for line in lines))]))


def _is_numbers(element: Element) -> bool:
    return all(word.isdecimal() for word in element.text.split())
