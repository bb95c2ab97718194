"""`jobstream remove`."""

from typer import Typer

from crawl_ops.cli.options import DEFAULT_MASTER, Host, Master, host_named, open_master
from crawl_ops.cli.terminal import counted, out, say

app = Typer()


@app.command()
def remove(
    host: Host,
    master: Master = DEFAULT_MASTER,
) -> None:
    """Forget a site: its URLs, pages, attempts and state.

    Covers every port, and the name with and without www. The host stays out until you inject a seed on it.
    """
    from crawl_ops.batches.batch import open_batch
    from crawl_ops.upkeep.remove import remove_host

    name = host_named(host, "`remove` forgets")
    with open_master(master) as crawl:
        done = remove_host(crawl, name)
        is_running = open_batch(crawl) is not None
    out(f"Removed {' and '.join(done.hosts)}: {counted(done.urls, 'URL')}, {counted(done.pages, 'page')}.")
    if is_running:
        say("A fetch that is running may still ask the host for pages; they are dropped. `stop --now` ends it.")
