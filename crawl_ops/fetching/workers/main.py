"""Starts a parser process on the socket whose descriptor is its argument."""

import signal
import socket
import sys
from contextlib import suppress

from crawl_ops.processes import rare_collections


def main() -> None:
    # The loop decides when to stop. A signal to the whole process group must not cost the open chunk.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # Arrow loads NumPy and pandas if it finds them, which would be most of this process's start-up.
    hidden = dict.fromkeys(("numpy", "pandas"))
    sys.modules.update(hidden)  # type: ignore[arg-type]
    import pyarrow

    from crawl_ops.fetching.workers.process import serve

    pyarrow.array([0])  # Its first conversion looks for pandas.
    for name in hidden:
        del sys.modules[name]
    with suppress(ConnectionError), rare_collections():
        serve(socket.socket(fileno=int(sys.argv[1])))


if __name__ == "__main__":
    main()
