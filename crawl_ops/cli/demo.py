"""`jobstream demo`."""

from typing import Annotated

from typer import Option, Typer

from crawl_ops.cli.options import NoAirflow
from crawl_ops.cli.terminal import say

app = Typer()


@app.command()
def demo(
    master: Annotated[
        str, Option("-m", "--masterdir", metavar="DIR", help="A new local folder, or that of an earlier demo.")
    ] = "demo-crawl",
    no_airflow: NoAirflow = False,
) -> None:
    """Crawl a small bundled web through the real DAG.

    It needs no network and starts afresh each time.
    """
    from crawl_ops.cli.job import run_job
    from crawl_ops.cli.request import RunRequest
    from crawl_ops.demo.crawl import SETTINGS, fresh_folder
    from crawl_ops.demo.server import demo_web

    with fresh_folder(master), demo_web() as seeds:
        say("Crawling Tern Island: four small sites that are served from this machine.")
        run_job(RunRequest(master, seeds=seeds, overrides=SETTINGS, airflow=not no_airflow))
