"""A later release may add a column to any table, and must still read and continue the crawls of this one.

The later release is a copy of the package in which each stored table has the column `newer`.
"""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.cli import jobstream, sql
from tests.support.folders import ROOT

RECIPES = dict(
    re.findall(r"### (DuckDB|Polars)\n.*?```python\n(.*?)```", (ROOT / "docs/data.md").read_text(), re.DOTALL)
)
WORK = """
import json, shutil, sys, crawl_ops
from tests.support.cli import QUICK, jobstream, sql

def state():
    views = {name: len(sql(f"FROM {name}")) for name in ("crawldb", "pages", "fetches", "links", "hosts", "sites")}
    for name in views.keys() - {"links"}:
        assert sql(f"SELECT DISTINCT newer FROM {name}") == [{"newer": None}], name
    with crawl_ops.open_crawl("crawl") as crawl:
        changes = list(crawl.changes(columns=["newer", "links"]))
    assert len(changes) == views["pages"] and all(row["newer"] is None for row in changes)
    jobstream("check")
    return views

states = [state()]
jobstream("show", "http://shop.localhost:8080/news")
jobstream("export", "old.jsonl")
jobstream("webtable", "scan")
jobstream("reparse", "-D", "parse.markdown=true")
with crawl_ops.open_crawl("crawl") as crawl:
    cursor = crawl.changes().cursor
jobstream("run", sys.argv[1], *QUICK, "-D", "scope.exclude=shop")
with crawl_ops.open_crawl("crawl") as crawl:
    assert [row["url"] for row in crawl.changes(cursor)] == [sys.argv[1]]
assert "/news" in jobstream("search", "winter").stdout
states.append(state())
shutil.copytree("crawl", "mixed/crawl")
jobstream("compact")
print(json.dumps([*states, state()]))
"""


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    """Runs a script with the later release, and returns what it prints."""
    folder = tmp_path_factory.mktemp("later")
    shutil.copytree(ROOT / "crawl_ops", folder / "crawl_ops")
    path = folder / "crawl_ops/storage/schemas.py"
    text, tables = re.subn(r"(pa\.schema\(\s*\{.*?),?(\s*\})", r'\1, "newer": _TEXT\2', path.read_text(), flags=re.S)
    assert tables >= 9
    # A chunk has the columns of two tables, which cannot both have one name.
    path.write_text(text.replace("[*FETCHES, *PAGE_CONTENT,", "[*list(FETCHES)[:-1], *PAGE_CONTENT,"))

    def run(script, *arguments, cwd):
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)])}
        command = [sys.executable, "-c", script, *arguments]
        ran = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    return run


@pytest.mark.servers
def test_views_feed_compaction_and_recipes_read_files_that_lack_a_column(later, web, tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/format-1", tmp_path / "crawl")
    old, mixed, compacted = json.loads(later(WORK, web.page("a.localhost"), cwd=tmp_path))
    assert old == {"crawldb": 6, "pages": 3, "fetches": 10, "links": 5, "hosts": 1, "sites": 1}
    assert mixed == compacted == {"crawldb": 7, "pages": 4, "fetches": 11, "links": 5, "hosts": 2, "sites": 2}
    for name, rows in (("DuckDB", "fetchall"), ("Polars", "rows")):
        script = RECIPES[name].replace('"text"', '"newer"').replace("text FROM", "newer FROM")
        assert (
            later(f"{script}\nprint([row[2] for row in pages.{rows}()])", cwd=tmp_path / "mixed") == f"{[None] * 4}\n"
        )


def test_an_open_batch_is_merged_by_a_release_with_more_columns(later, tmp_path):
    script = """
from tests.support.cli import jobstream, sql
jobstream("run", "--abandon", "--no-airflow")
jobstream("check")
print(sql("SELECT count(*) AS pages, count(newer) AS filled FROM pages"))"""
    for folder in ("now", "later"):
        shutil.copytree(ROOT / "tests/fixtures/format-1-killed", tmp_path / folder / "crawl")
    jobstream("run", "--abandon", "--no-airflow", cwd=tmp_path / "now")
    pages = len(sql("SELECT url FROM pages", cwd=tmp_path / "now"))
    assert later(script, cwd=tmp_path / "later") == f"{[{'pages': pages, 'filled': 0}]}\n"
