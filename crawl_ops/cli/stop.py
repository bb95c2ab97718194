"""`jobstream stop`."""

from typing import Annotated

from typer import Option, Typer

from crawl_ops.cli.options import DEFAULT_MASTER, Master, open_master
from crawl_ops.cli.terminal import command, out

app = Typer()


@app.command()
def stop(
    master: Master = DEFAULT_MASTER,
    now: Annotated[bool, Option("--now", help="Also cut the fetch short, and merge what it has.")] = False,
) -> None:
    """Ask the running crawl to end after its current merge.

    Returns at once. The next `run` or trigger resumes.
    """
    from crawl_ops.batches.stop import request_stop

    with open_master(master) as crawl:
        request_stop(crawl, now=now)
    when = "now, and to merge what it has fetched" if now else "after its current merge"
    out(f"Asked the crawl to stop {when}. To resume: {command('run', master=master)}")
