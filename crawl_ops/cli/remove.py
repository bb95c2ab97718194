"""`jobstream remove`."""

from typing import Annotated

from typer import Argument, Typer

from crawl_ops.cli.options import DEFAULT_MASTER, Master, open_master
from crawl_ops.cli.terminal import counted, out, say
from crawl_ops.errors import InputError

app = Typer()


@app.command()
def remove(
    host: Annotated[str, Argument(metavar="HOST", help="A host name or address, or the URL of its front page.")],
    master: Master = DEFAULT_MASTER,
) -> None:
    """Forget a site: its URLs, pages, attempts and state.

    Covers every port, and the name with and without www. The host stays out until you inject a seed on it.
    """
    from crawl_ops.batches.batch import open_batch
    from crawl_ops.upkeep.remove import remove_host

    name = _host_named(host)
    with open_master(master) as crawl:
        done = remove_host(crawl, name)
        is_running = open_batch(crawl) is not None
    out(f"Removed {' and '.join(done.hosts)}: {counted(done.urls, 'URL')}, {counted(done.pages, 'page')}.")
    if is_running:
        say("A fetch that is running may still ask the host for pages; they are dropped. `stop --now` ends it.")


def _host_named(text: str) -> str:
    from crawl_ops.urls.key import host_of, origin_of
    from crawl_ops.urls.normalise import normalise, normalise_host
    from crawl_ops.urls.typed import has_scheme, trim

    text = trim(text)
    if text.count(":") > 1 and "/" not in text and (address := normalise_host(text)):
        return address
    if (url := normalise(text if has_scheme(text) else f"http://{text}")) is None:
        raise InputError(f'"{text}" is not a host. Write it like example.org.')
    if url != f"{origin_of(url)}/":
        raise InputError(f"`remove` forgets a whole host, not a page. If you mean that, give {host_of(url)}.")
    return host_of(url)
