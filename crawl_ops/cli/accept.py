"""`jobstream accept`."""

from typer import Typer

from crawl_ops.cli.options import DEFAULT_MASTER, Host, Master, host_named, open_master
from crawl_ops.cli.terminal import command, out
from crawl_ops.escaping import for_terminal

app = Typer()


@app.command()
def accept(host: Host, master: Master = DEFAULT_MASTER) -> None:
    """Believe a site that is held.

    Its pages become due, and the next run takes their answers as they come: those that are gone leave the crawl.
    """
    from crawl_ops.operations.accept import accept as accept_host

    name = host_named(host, "`accept` believes")
    with open_master(master) as crawl:
        for site in accept_host(crawl, name):
            out(for_terminal(f"{site.host} is no longer held. It was because {site.evidence}."))
    out(f"The next run stores what it answers: {command('run', master=master)}")
