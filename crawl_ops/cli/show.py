"""`jobstream show`."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from crawl_ops.cli.options import DEFAULT_MASTER, Master, ReportAs, ReportFormat, open_master
from crawl_ops.cli.terminal import labelled, moment, out
from crawl_ops.escaping import for_terminal

if TYPE_CHECKING:
    from crawl_ops.reports.signatures import SignedPage

app = Typer()


@app.command()
def show(
    url: Annotated[str, Argument(metavar="URL", help="Or a content signature, to list the pages that have it.")],
    master: Master = DEFAULT_MASTER,
    form: ReportAs = ReportFormat.TEXT,
    most_inlinks: Annotated[int, Option("--inlinks", min=0, max=10**6, metavar="N", help="How many to print.")] = 20,
) -> None:
    """Say what became of a URL, and why."""
    from crawl_ops.cli.rows import as_json
    from crawl_ops.crawldb.linkdb import inlinks
    from crawl_ops.reports.explain import explain
    from crawl_ops.reports.signatures import pages_with, read_signature

    with open_master(master) as crawl:
        if signature := read_signature(url):
            _print_signed(pages_with(crawl, signature), form)
            return
        found = explain(crawl, url)
        links = inlinks(crawl, found.url, most_inlinks + 1) if most_inlinks else []
    if form is ReportFormat.JSON:
        out(as_json({**vars(found), "inlinks": [vars(link) for link in links[:most_inlinks]]}, indent=2))
        return
    out(f"{found.url}\n{for_terminal(found.why)}")
    if found.linked_from:
        out(f"Linked from {found.linked_from}")
    parts = {"Page": found.page, "Record": found.record, "Last attempt": found.attempt, "Host": found.host}
    for heading, row in parts.items():
        if row:
            out(f"\n{heading}\n{_fields(row)}")
    if links:
        out("\nInlinks" + (f" (the first {most_inlinks:,}; see --inlinks)" if len(links) > most_inlinks else ""))
        out(labelled(((link.source, link.anchor) for link in links[:most_inlinks]), indent="  "))


def _print_signed(pages: "list[SignedPage]", form: ReportFormat) -> None:
    from crawl_ops.cli.rows import as_json

    if form is ReportFormat.JSON:
        out(as_json({"pages": [asdict(page) for page in pages]}, indent=2))
    elif not pages:
        out("No live page has this signature.")
    else:
        out(f"Pages\n{labelled(((page.url, page.status) for page in pages), indent='  ')}")
        if links := [(link.target, link.anchor) for link in pages[0].links]:
            out(f"\nLinks of {pages[0].url}\n{labelled(links, indent='  ')}")


def _fields(row: Mapping[str, Any]) -> str:
    from crawl_ops.reports.readable import readable

    return labelled(readable(row, moment), indent="  ")
