import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawl_ops.escaping import for_spreadsheet, for_terminal


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[2Jcleared", r"\u001b[2Jcleared"),
        ("\x9b31m", r"\u009b31m"),
        ("over\rwritten\x08", r"over\rwritten\u0008"),
        ("two\nlines", r"two\nlines"),
        ("\u202egpj.exe\u2066", r"\u202egpj.exe\u2066"),
        ("\udcff", r"\udcff"),
        ("[bold]Zoë 東京 שלום\u200f[/]", "[bold]Zoë 東京 שלום\u200f[/]"),
    ],
)
def test_what_would_steer_a_terminal_is_spelled_out(text, shown):
    assert for_terminal(text) == shown


def test_lines_may_be_kept():
    assert for_terminal("a\r\n\tb\rc", lines=True) == "a\n\tb\\rc"


@given(st.text())
def test_json_keeps_its_meaning(text):
    assert json.loads(for_terminal(json.dumps(text, ensure_ascii=False), lines=True)) == text


@pytest.mark.parametrize("cell", ["=1+1", "+1", "-1", "@SUM(A1)", "\t1", "\r1", "  =1", "\uff1d1"])
def test_a_formula_is_defused(cell):
    assert for_spreadsheet(cell) == f"'{cell}"


@pytest.mark.parametrize("cell", ["", "a=b", "http://a.localhost/-", " plain"])
def test_other_cells_are_unchanged(cell):
    assert for_spreadsheet(cell) == cell
