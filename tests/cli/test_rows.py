"""`jobstream sql`: how values of every type are printed, and what happens when printing fails."""

import csv
import io
import json
import os
import pty
from pathlib import Path

import pytest

from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.filesystems.locations import open_filesystem
from tests.support.cli import jobstream, sql, started

HOSTILE = r"SELECT '=1+1' AS a, chr(27) || '[2J' || chr(8238) || '[red]x' || chr(10) || 'y' AS b, -1 AS c"


@pytest.fixture(autouse=True)
def empty_crawl(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Crawl(open_filesystem("crawl")).create({})


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("'Zoë'", "Zoë"),
        ("NULL", None),
        ("sum(1)", 1),
        ("1.5", 1.5),
        ("'nan'::DOUBLE", None),
        (r"'\xFFa'::BLOB", "/2E="),
        ("MAP {'k': ['v']}", {"k": ["v"]}),
        ("{'at': DATE '2026-01-02'}", {"at": "2026-01-02"}),
        ("TIMESTAMPTZ '2026-01-02 04:04:05+01'", "2026-01-02T03:04:05Z"),
        ("INTERVAL 90 MINUTE", "1:30:00"),
    ],
)
def test_json_values(expression, value):
    assert sql(f"SELECT {expression} AS v") == [{"v": value}]


def test_json_is_an_array_whatever_the_number_of_rows():
    assert sql("FROM pages") == []
    assert sql("SELECT i FROM range(5000) r(i)") == [{"i": i} for i in range(5000)]


def test_json_keeps_both_columns_of_one_name():
    assert sql("SELECT 1 AS a, 2 AS a") == [{"a": 1, "a_1": 2}]


def test_a_time_beyond_the_calendar_is_still_printed():
    assert sql("SELECT 'infinity'::TIMESTAMP AS v")[0]["v"]


def test_a_table_aligns_its_columns_and_sums_up_blobs():
    query = "FROM (VALUES ('東京', 1, 'abc'::BLOB), ('a', 200, NULL)) t(name, n, content)"
    assert jobstream("sql", query).stdout.splitlines() == [
        "name    n  content",
        "----  ---  ---------",
        "東京    1  <3 bytes>",
        "a     200",
    ]


def test_csv_holds_no_formula_and_keeps_numbers():
    rows = list(csv.reader(io.StringIO(jobstream("sql", "--format", "csv", HOSTILE).stdout)))
    assert rows == [["a", "b", "c"], ["'=1+1", "\\u001b[2J\\u202e[red]x\ny", "-1"]]


@pytest.mark.parametrize("form", ["table", "csv", "json"])
def test_no_format_steers_the_terminal(form):
    printed = jobstream("sql", "--format", form, HOSTILE).stdout
    assert not {"\x1b", "\u202e"} & set(printed)
    assert "[red]x" in printed
    if form == "json":
        assert json.loads(printed)[0]["b"] == "\x1b[2J\u202e[red]x\ny"


def test_a_terminal_gets_rows_cut_to_its_width():
    ours, theirs = pty.openpty()
    with started("sql", "SELECT 7 AS n, repeat('x', 500) AS long", stdout=theirs, env={"COLUMNS": 40}) as process:
        assert "shows cut values whole" in process.stderr.read()
    assert os.read(ours, 4096).decode().splitlines()[2] == "7  " + "x" * 36 + "…"
    os.close(ours), os.close(theirs)


def test_the_query_may_come_from_standard_input():
    assert jobstream("sql", "-", "--format", "csv", input="SELECT 1 AS one;\n").stdout == "one\n1\n"


@pytest.mark.parametrize(
    ("query", "cause"),
    [("SELEC 1", "syntax error"), ("FROM page", "The views: crawldb, pages"), ("DROP VIEW pages", "read-only")],
)
def test_a_bad_query_is_bad_input(query, cause):
    ran = jobstream("sql", query, code=2)
    assert (ran.stdout, cause in ran.stderr) == ("", True)


def test_rows_stream_and_a_reader_may_leave_early():
    with started("sql", "--format", "csv", "FROM range(300000000)") as process:
        assert process.stdout.readline() == "range\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)


def test_a_full_disk_is_named():
    with Path("/dev/full").open("w") as full, started("sql", "SELECT 1", stdout=full) as process:
        assert process.stderr.read().splitlines() == [
            "Error: The disk is full, so the output was not written. Free some space and try again."
        ]
        assert process.wait() == 1
