"""Start or join the embedded Airflow. Airflow itself is imported only in the process that `host` forks."""

import fcntl
import json
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO

import psutil

from crawl_ops import bundled
from crawl_ops.errors import JobStreamError
from crawl_ops.orchestration.embedded.airflow_settings import embedded_environment
from crawl_ops.orchestration.embedded.home import Home, try_lock
from crawl_ops.orchestration.embedded.rest import Api
from crawl_ops.processes import is_alive

_START_SECONDS = 600
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass(frozen=True, slots=True)
class Server:
    url: str
    started_here: bool
    home: Home
    process: psutil.Process = field(repr=False)

    def api(self) -> Api:
        return Api(self.url, self.home.username, self.home.password())

    def check_alive(self) -> None:
        """Raise JobStreamError, with the end of Airflow's log, if Airflow has stopped."""
        if is_alive(self.process.pid):
            return
        log = self.home.log_file
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - 8192))
            tail = "\n".join(line[:300] for line in file.read().decode(errors="replace").splitlines()[-6:])
        raise JobStreamError(f"Airflow has stopped. Run the command again to resume. {log} ends:\n{tail}")

    def wait(self) -> None:
        """Serve until a signal comes, then stop Airflow if it was started here. Raise if Airflow dies first."""
        signalled = threading.Event()
        before = {number: signal.signal(number, lambda *_: signalled.set()) for number in _STOP_SIGNALS}
        try:
            while not signalled.is_set():
                self.check_alive()
                time.sleep(0.2)
            if self.started_here:
                _stop(self.process)
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


@contextmanager
def airflow(say: Callable[[str], None]) -> Iterator[Server]:
    """Start or join the embedded Airflow, and yield it once it is ready. It stops when its last user ends or dies."""
    home = Home(bundled.home() / "airflow")
    try:
        home.create()
        users_lock = home.users_lock.open("a")
    except OSError as error:
        raise JobStreamError(
            f"{home.root}: cannot keep Airflow's state here ({error.strerror}). Set JOBSTREAM_HOME to another folder."
        ) from None
    with users_lock:
        server = _start_or_join(home, users_lock)
        try:
            if server.started_here:
                say("Starting Airflow" + ("." if (home.root / "airflow.db").exists() else " for the first time."))
            else:
                say("Using the Airflow that is already running. Tasks see the environment that it was started in.")
            _await_ready(server)
            yield server
        finally:
            if try_lock(users_lock):
                _stop(server.process)


def _start_or_join(home: Home, users_lock: IO[str]) -> Server:
    with home.start_lock.open("a") as start_lock, home.server_lock.open("a") as server_lock:
        fcntl.flock(start_lock, fcntl.LOCK_EX)
        fcntl.flock(users_lock, fcntl.LOCK_SH)  # waits for an Airflow that is stopping
        for _ in range(300):
            if try_lock(server_lock):
                return _start(home, server_lock)
            address = _last_address(home)
            with suppress(psutil.NoSuchProcess, KeyError):
                if is_alive(address["pid"]):
                    return Server(_url(address["port"]), False, home, psutil.Process(address["pid"]))
            time.sleep(0.1)
    raise JobStreamError(
        f"{home.server_lock} is held by what is left of an earlier Airflow. End the processes that have it open."
    )


def _start(home: Home, server_lock: IO[str]) -> Server:
    home.password()
    home.ready_file.unlink(missing_ok=True)
    # The sockets are bound here and handed down, so no other program can take the port in between.
    with _listen(_last_address(home).get("port", 0)) as listener, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
        with home.log_file.open("w") as log:
            host = subprocess.Popen(
                [sys.executable, "-P", "-m", "crawl_ops.orchestration.embedded.host", str(listener.fileno())],
                env=embedded_environment(home, _url(port), closed.getsockname()[1]),
                pass_fds=(listener.fileno(), closed.fileno(), server_lock.fileno()),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C in the terminal is for the command to act on
            )
    home.address_file.write_text(json.dumps({"pid": host.pid, "port": port}))
    server = Server(_url(port), True, home, psutil.Process(host.pid))
    threading.Thread(target=host.wait, daemon=True).start()
    return server


def _listen(last_port: int) -> socket.socket:
    """Listen on the last port if it is free, so that bookmarks and the links in alerts go on working."""
    try:
        return socket.create_server(("127.0.0.1", last_port))
    except OSError:
        return socket.create_server(("127.0.0.1", 0))


def _await_ready(server: Server) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not server.home.ready_file.exists():
        server.check_alive()
        if time.monotonic() > deadline:
            raise JobStreamError(f"Airflow did not start in {_START_SECONDS} s. See {server.home.log_file}.")
        time.sleep(0.05)


def _stop(host: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        host.terminate()
    while is_alive(host.pid):
        time.sleep(0.05)


def _last_address(home: Home) -> dict[str, int]:
    try:
        return dict(json.loads(home.address_file.read_text()))
    except (FileNotFoundError, ValueError):
        return {}


def _url(port: int) -> str:
    return f"http://127.0.0.1:{port}"
