"""`jobstream submissions`."""

from typing import Annotated

from typer import Argument, Typer

from crawl_ops.cli.options import DEFAULT_MASTER, Format, Master, RowsAs, open_master
from crawl_ops.cli.terminal import at, command, out, say

app = Typer()
commands = Typer(no_args_is_help=True, help="List, approve or reject the sites that visitors have proposed.")
app.add_typer(commands, name="submissions")

Url = Annotated[str, Argument(metavar="URL", help="As `submissions list` prints it.")]


@commands.command("list")
def list_pending(master: Master = DEFAULT_MASTER, form: RowsAs = Format.TABLE) -> None:
    """Print the sites that wait, the oldest first."""
    import pyarrow as pa

    from crawl_ops.cli.rows import print_rows
    from crawl_ops.operations.submissions import pending

    with open_master(master) as crawl:
        rows = [{"url": each.url, "submitted_at": at(each.submitted_at)} for each in pending(crawl)]
        schema = pa.schema({"url": pa.string(), "submitted_at": pa.timestamp("us", "UTC")})
        print_rows(pa.Table.from_pylist(rows, schema).to_reader(), form)
        if not crawl.current().settings.submissions.enabled:
            turn_on = command("inject", "-D", "submissions.enabled=true", master=master)
            say(f"Submissions are off. To take them: {turn_on}")


@commands.command()
def approve(url: Url, master: Master = DEFAULT_MASTER) -> None:
    """Inject a proposed site. It stays on its own host and may not have a private address."""
    from crawl_ops.operations import submissions

    with open_master(master) as crawl:
        injected = submissions.approve(crawl, url)
    out(f"Injected {url}" if injected else f"{url} is on a site that is crawled already, so nothing was injected.")
    if injected:
        say(f"To fetch: {command('run', master=master)}")


@commands.command()
def reject(url: Url, master: Master = DEFAULT_MASTER) -> None:
    """Drop a proposed site."""
    from crawl_ops.operations import submissions

    with open_master(master) as crawl:
        submissions.reject(crawl, url)
    out(f"Rejected {url}")
