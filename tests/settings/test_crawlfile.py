import pytest

from crawl_ops.errors import InputError
from crawl_ops.settings.crawlfile import read_crawl_file

NBSP = "\xa0"


@pytest.fixture
def read(tmp_path):
    """Return the `airflow` section, which takes any values, of a crawl file that has these lines in it."""

    def read(text, encoding="utf-8"):
        (tmp_path / "news.yaml").write_text(f"airflow:\n{text}\n", encoding)
        return read_crawl_file(tmp_path / "news.yaml").airflow

    return read


@pytest.mark.parametrize(
    "text",
    [
        "\ta:\tb c\t# it's\n\t\n\td:\n\t\t- 1\t",
        "\ta: b c\n    d: [1]",
        f"{NBSP}{NBSP}a:{NBSP}b{NBSP}c{NBSP}\n {NBSP}d:\n{NBSP} -{NBSP}1\n\x1a",
        "  a: 'b\n\t\tc'\t\n  d:\n  -\t1",
        "  {a:\tb c,\td:\t[1]}",
        "\ta: >-\t# folded\n\t\tb\n\t\tc\n\td: [1]",
    ],
)
def test_tabs_and_no_break_spaces_between_values_are_spaces(read, text):
    assert read(text) == {"a": "b c", "d": [1]}


@pytest.mark.parametrize("value", ["x:\ty", "x\t# y", f"x{NBSP}y", f"\tx{NBSP}", f"{NBSP}x\t"])
@pytest.mark.parametrize("form", ['  a: "{}"', "\ta:\t'{}'\t# note", '  {{a:\t"{}"}}', "\ta: |-\n\t\t-\n\t\t{}"])
def test_quoted_and_block_values_stay_as_typed(read, form, value):
    assert read(form.format(value))["a"].removeprefix("-\n") == value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("  a: |\n    \tx\n    y", "\tx\ny"),
        ("  a: |\n  \tx\n  \ty", "x\ny"),
        ("\ta: |\n\t\t\t\n\t\tx", "\nx"),
        ('  a: "x\\\ty"', "x\ty"),
        ("  a: C:\\crawl\\\t# note", "C:\\crawl\\"),
        ("  a: C:\\crawl\\\t", "C:\\crawl\\"),
    ],
)
def test_a_tab_at_the_edge_of_a_value_is_told_from_one_inside_it(read, text, value):
    assert read(text) == {"a": value}


def test_a_value_in_another_code_page_is_refused_and_a_comment_is_not(read):
    assert read("  # очередь\n  a: b", "cp1251") == {"a": "b"}
    with pytest.raises(InputError, match=r"news.yaml, line 2: .*UTF-8"):
        read("  a: очередь", "cp1251")
