"""Lead the embedded Airflow's process session, and end every process in it when Airflow stops.

    host ─► components.serve ─► API server, DAG processor, scheduler ─► workers ─► tasks ─► parsers

The host and its child watch each other, and whichever outlives the other ends the session.
"""

import os
import signal
import socket
import sys
import time
from contextlib import suppress

import psutil

from crawl_ops.orchestration.embedded.home import Home, try_lock
from crawl_ops.processes import fork, has_ended, is_alive

_CHECKPOINT_SECONDS = 15


def main(listener: socket.socket, home: Home) -> None:
    """Run Airflow until it ends, a signal comes, or the last command that uses it ends or dies."""

    def serve() -> None:
        from crawl_ops.orchestration.embedded import components

        try:
            components.serve(listener, home)
        finally:
            if os.getppid() != os.getsid(0):
                end_session()

    child = fork(serve)
    listener.close()
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: signals.append(received))
    with home.users_lock.open("a") as users:
        # The lock is free once no command uses Airflow. It is then kept, so a new command waits until Airflow has gone.
        while not signals and not has_ended(child) and not try_lock(users):
            time.sleep(0.1)
        end_session()


def end_session() -> None:
    """Let running tasks save their work, then kill the rest. Airflow's state is in a database that survives it."""
    tasks = []
    for process in _others_in_session():
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            if os.getpgid(process.pid) == process.pid:  # Airflow gives each task a process group
                process.terminate()
                tasks.append(process)
    deadline = time.monotonic() + _CHECKPOINT_SECONDS
    while set(tasks) & set(_others_in_session()) and time.monotonic() < deadline:
        time.sleep(0.1)
    while left := _others_in_session():
        for process in left:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        time.sleep(0.02)


def _others_in_session() -> list[psutil.Process]:
    """List the session's other live processes. That includes orphans, which a walk through children would miss."""
    session, found = os.getsid(0), []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if pid not in (0, os.getpid()) and os.getsid(pid) == session and is_alive(pid):
                found.append(psutil.Process(pid))
    return found


if __name__ == "__main__":
    own_home = Home.of_this_airflow()
    if own_home is None or os.getsid(0) != os.getpid():
        sys.exit("This is started by `jobstream up`, in a session of its own.")
    main(socket.socket(fileno=int(sys.argv[1])), own_home)
