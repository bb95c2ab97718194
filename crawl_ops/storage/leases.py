"""Leases keep two fetches from loading the same hosts. They protect no data."""

import logging
import os
import socket
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from crawl_ops.errors import DamageError, JobStreamError
from crawl_ops.processes import birth_of, is_alive
from crawl_ops.storage.schedule import horizon
from crawl_ops.storage.store import Store

log = logging.getLogger(__name__)

LEASE_SECONDS = 60.0
_POLL_SECONDS = 0.25


class LeaseLostError(JobStreamError):
    def __init__(self) -> None:
        super().__init__("Another fetch has taken over this split. Its saved work is kept; run it again to go on.")


@dataclass(frozen=True)
class Holder:
    token: str
    machine: str
    pid: int
    expires: float
    """0 once it is released."""

    def __str__(self) -> str:
        return f"process {self.pid} on {self.machine.partition('/')[0]}"


class Lease:
    """Each holder writes the next numbered file of a folder, so that taking over is one put-if-absent."""

    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._folder = f"leases/{name}"
        self._number = 0
        self._holder = Holder(uuid.uuid4().hex, f"{_machine()}/{birth_of(os.getpid())}", os.getpid(), 0)
        self.inherited = False
        """The last holder died, so what it did last is unknown."""

    def holder(self) -> Holder | None:
        """Return whoever holds it now."""
        _, holder = self._latest()
        return holder if holder and _is_live(holder) else None

    def acquire(self, wanted: Callable[[], bool] = lambda: True, *, quiet: bool = False) -> bool:
        """Wait for the lease; False if it is no longer wanted by then."""
        announced = quiet
        while True:
            number, holder = self._latest()
            if holder and _is_live(holder):
                if not announced:
                    log.warning("Waiting: this crawl is being fetched by %s", holder)
                    announced = True
                if not wanted():
                    return False
                time.sleep(_POLL_SECONDS)
            elif self._take(number + 1):
                self.inherited = holder is not None and holder.expires > 0
                return True

    def renew(self) -> None:
        """Extend it once a sixth of its time has passed."""
        if self._holder.expires - time.time() > LEASE_SECONDS * 5 / 6:
            return
        if self.is_held:
            renewed = replace(self._holder, expires=time.time() + LEASE_SECONDS)
            self._store.write_record(self._path(self._number), renewed)
            if max(self._numbers(), default=0) == self._number:
                self._holder = renewed
                return
        # A waiter may have seen it expire already, so only winning the next number is safe.
        elif self._take(self._number + 1):
            return
        self._holder = replace(self._holder, expires=0)
        raise LeaseLostError

    @property
    def is_held(self) -> bool:
        """False well before another may take it, which leaves room for clocks that differ."""
        return time.time() < self._holder.expires - LEASE_SECONDS / 4

    def release(self) -> None:
        self._holder = replace(self._holder, expires=0)
        self._store.write_record(self._path(self._number), self._holder)

    def _take(self, number: int) -> bool:
        holder = replace(self._holder, expires=time.time() + LEASE_SECONDS)
        _held.add(holder.token)
        if not self._store.create_record(self._path(number), holder):
            return False
        numbers = self._numbers()
        if max(numbers, default=0) != number:  # This process was paused, and the name it won had been cleaned up.
            return False
        self._number, self._holder = number, holder
        for old in numbers:
            if old < number - 1:
                self._store.fs.delete(self._path(old))
        return True

    def _latest(self) -> tuple[int, Holder | None]:
        number = max(self._numbers(), default=0)
        try:
            return number, self._store.read_record(self._path(number), Holder) if number else None
        except DamageError:  # A live holder writes it again; otherwise it runs out like any other.
            info = self._store.fs.stat(self._path(number))
            return number, Holder("", "an unknown machine", 0, info.modified + LEASE_SECONDS) if info else None

    def _numbers(self) -> list[int]:
        names = (Path(info.path).stem for info in self._store.fs.list(self._folder))
        return [int(name) for name in names if name.isdigit()]

    def _path(self, number: int) -> str:
        return f"{self._folder}/{number:08d}.json"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Note that this process is done with it, even if it was never released."""
        _held.discard(self._holder.token)


_held: set[str] = set()


def _is_live(holder: Holder) -> bool:
    if not time.time() <= holder.expires <= horizon():
        return False
    machine, _, birth = holder.machine.rpartition("/")
    if machine != _machine():
        return True
    return is_alive(holder.pid, birth) and (holder.pid != os.getpid() or holder.token in _held)


def _machine() -> str:
    """Name the space in which a process id means something: containers may share a host name."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()}/{boot}/{Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:
        return socket.gethostname()
