"""`jobstream inject`."""

from typer import Typer

from crawl_ops.cli.options import CrawlFilePath, FileMaster, Overrides, Seeds
from crawl_ops.cli.terminal import command, out, say
from crawl_ops.errors import InputError

app = Typer()


@app.command()
def inject(
    seeds: Seeds = None,
    master: FileMaster = None,
    crawl_file: CrawlFilePath = None,
    overrides: Overrides = None,
) -> None:
    """Add URLs without fetching them.

    Creates the crawl if need be, and is safe while it runs. With only -c or -D, it changes the settings.
    """
    if not (seeds or crawl_file or overrides):
        raise InputError(f"Name a URL, or a file of URLs: {command('inject', 'https://your.site')}")
    from crawl_ops.cli.opening import changed_settings
    from crawl_ops.cli.request import RunRequest, seeds_added

    request = RunRequest.read(master, seeds, crawl_file, overrides)
    prepared = request.prepare()
    with prepared.crawl as crawl:
        if request.seeds:
            out(f"Injected {seeds_added(prepared)}.")
        if crawl_file or overrides:
            out(f"Settings: {changed_settings(crawl.current().settings)}")
    if prepared.added:
        say(f"To fetch: {command('run', master=request.master)}")
