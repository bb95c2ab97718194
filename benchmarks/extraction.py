"""How well pages are read: the main content and date of labelled pages, and the structure of four manuals."""

import json
import re
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import turbohtml

from benchmarks.measure import jobstream, note, verdict
from benchmarks.servers import documentation_folders, nginx
from crawl_ops.parsing.main_content.options import MainContentOptions
from crawl_ops.parsing.parse import Parser
from tests.support.folders import SHARED

_SCORER = SHARED / "tools/realpages"
_HTML = {"content-type": "text/html"}
# The manuals' own navigation, and SQLite's drawings, tables of contents and headings that lead to its index.
_NOT_CONTENT = ".navheader, .navfooter, .sphinxsidebar, .related, .footer, .mobile-nav, .menu, .fancy_toc, svg, a h2"
_PARTS = {"code blocks": "pre", "tables": "table:has(th)", "headings": "h1, h2, h3, h4, h5, h6"}


def saved_pages(name: str) -> Path | None:
    """Return the folder of a set of labelled pages, or None where the sets are not at hand."""
    if not _SCORER.exists():
        note("skipped", "the labelled pages are not here")
        return None
    return Path(subprocess.run([_SCORER, "unpack", name], capture_output=True, text=True, check=True).stdout.strip())


def quality(folder: Path, repeats: int) -> None:
    for part, (kept, found) in _structure_kept().items():
        verdict(f"% of the manuals' {found:,} {part} kept", 100 * kept / found, least=99.8)
    slowest = 0.0
    for name, least in (("mixed", 87), ("articles", 92)):
        if not (pages := saved_pages(name)):
            return
        scores = _crawl_and_score(pages, folder / name)
        note(name, json.dumps(scores))
        verdict(f"F1 on {name}, %", 100 * scores["all"]["F1"], least=least)
        if "right_day" in scores:
            verdict("% with the right day", 100 * scores["right_day"], least=85)
        slowest = max(slowest, *_parse_times(pages))
    verdict("seconds for the slowest page", slowest, most=1)


def _crawl_and_score(pages: Path, master: Path) -> dict:
    export = master.with_suffix(".jsonl")
    settings = ("scope.max_depth=1", "parse.markdown=true", "fetch.delay=0", "fetch.per_host=8")
    with nginx({"127.5.0.1": f"root {pages};"}) as (origin,):
        jobstream("run", "--no-airflow", "-m", master, f"{origin}/index.html", *(f"-D{each}" for each in settings))
    jobstream("export", "-m", master, export, "--columns", "url,markdown,published,note")
    return json.loads(subprocess.run([_SCORER, "score", pages, export], capture_output=True, check=True).stdout)


def _parse_times(pages: Path) -> Iterator[float]:
    parser = Parser("JobStream", markdown=True)
    for page in pages.glob("pages/*.html"):
        body, began = page.read_bytes(), time.perf_counter()
        parser.parse("http://127.0.0.1/", body, _HTML)
        yield time.perf_counter() - began


def _structure_kept() -> dict[str, tuple[int, int]]:
    """Count the parts whose first words are in their page's Markdown. Of a table, those of every fifth cell count."""
    parser = Parser("JobStream", markdown=True, main_content={"": MainContentOptions(link_targets=False)})
    kept, found = Counter(), Counter()
    for page in (page for manual in documentation_folders() for page in manual.rglob("*.html") if page.is_file()):
        body = page.read_bytes()
        markdown = _letters(parser.parse("http://127.0.0.1/", body, _HTML).markdown or "")
        content = turbohtml.parse(body).remove(_NOT_CONTENT)
        for part, selector in _PARTS.items():
            for element in content.select(selector):
                pieces = [cell.text for cell in element.select("th, td")[::5]] or [element.text]
                found[part] += 1
                kept[part] += all(_letters(piece)[:40] in markdown for piece in pieces)
    return {part: (kept[part], found[part]) for part in _PARTS}


def _letters(text: str) -> str:
    return re.sub(r"[\W\d_]+", "", text)
