"""`jobstream up`."""

import os
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from typer import Typer

from crawl_ops.cli.options import DEFAULT_MASTER, Master
from crawl_ops.cli.terminal import labelled, out, say

if TYPE_CHECKING:
    from crawl_ops.orchestration.embedded.server import Server

app = Typer()


@app.command()
def up(master: Master = DEFAULT_MASTER) -> None:
    """Start Airflow with its UI, until Ctrl-C.

    It listens on this machine only. While it is up, scheduled crawls run, and `run` and `demo` use it.
    """
    with start_airflow(master) as server:
        out(way_in(server), flush=True)
        say("Ctrl-C stops Airflow." if server.started_here else "Airflow stays up until Ctrl-C here, too.")
        server.wait()


def start_airflow(master: str) -> "AbstractContextManager[Server]":
    """Start or join the embedded Airflow. If it starts, its trigger form offers this crawl."""
    from crawl_ops.orchestration.embedded.server import airflow
    from crawl_ops.storage.filesystems.locations import open_filesystem

    os.environ["JOBSTREAM_MASTERDIR"] = open_filesystem(master).location
    return airflow(say)


def way_in(server: "Server") -> str:
    """Return the UI's address and how to log in. The password itself stays out of logs and scrollback."""
    login = f"as {server.home.username}, with the password in {server.home.password_file}"
    return labelled([("Airflow", server.url), ("Log in", login)])
