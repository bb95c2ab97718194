"""Four real documentation sites on loopback, from ../shared."""

import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.servers import nginx
from tests.support.folders import SHARED

TOOL = SHARED / "tools/realweb"
SITES = 4


@contextmanager
def serving(log):
    """Yields the seeds. Lines of the log are "time host status bytes path"."""
    if not TOOL.exists():
        pytest.skip("../shared is absent")
    nginx()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(
        [sys.executable, TOOL, f"--port={port}", f"--log={log}"], stdout=subprocess.PIPE, text=True
    ) as tool:
        try:
            seeds = [tool.stdout.readline().strip() for _ in range(SITES)]
            assert all(seeds), "realweb did not start"
            yield seeds
        finally:
            tool.terminate()
