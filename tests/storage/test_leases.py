import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from crawl_ops.storage import leases
from crawl_ops.storage.filesystems.local import LocalFileSystem
from crawl_ops.storage.leases import LEASE_SECONDS, Holder, Lease, LeaseLostError
from crawl_ops.storage.store import Store

FIRST = "leases/crawl/00000001.json"
HOLD = """
import sys
from crawl_ops.storage import leases
from crawl_ops.storage.filesystems import local
from crawl_ops.storage import store
print(leases.Lease(store.Store(local.LocalFileSystem(sys.argv[1])), "crawl").acquire(), flush=True)
sys.stdin.read()
"""


@pytest.fixture
def store(tmp_path):
    return Store(LocalFileSystem(tmp_path))


@pytest.fixture
def later(monkeypatch):
    class Clock:
        sleep, ahead = time.sleep, 0

        @classmethod
        def time(cls):
            return time.time() + cls.ahead

    monkeypatch.setattr(leases, "time", Clock)
    return lambda seconds: setattr(Clock, "ahead", Clock.ahead + seconds)


def taken(store):
    lease = Lease(store, "crawl")
    return lease if lease.acquire(lambda: False) else None


def test_of_many_racers_one_holds_it_until_it_lets_go(store):
    with ThreadPoolExecutor(8) as pool:
        (winner,) = filter(None, pool.map(taken, [store] * 8))
    winner.release()
    assert not taken(store).inherited


def test_it_is_free_at_once_when_its_process_is_killed(store):
    command = [sys.executable, "-c", HOLD, store.location]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"True\n"
        assert not taken(store)
        holder.kill()
    assert taken(store).inherited


@pytest.mark.parametrize("damaged", [False, True])
def test_one_from_another_machine_or_damaged_must_run_out(store, later, damaged):
    store.write_record(FIRST, "?" if damaged else Holder("token", "elsewhere/1.0", 1, time.time() + LEASE_SECONDS))
    assert not taken(store)
    later(LEASE_SECONDS + 1)
    assert taken(store).inherited


def test_renewal_keeps_it(store, later):
    lease = taken(store)
    for _ in range(4):
        later(LEASE_SECONDS / 2)
        lease.renew()
    assert lease.is_held
    assert not taken(store)


def test_a_paused_holder_stops_before_it_expires_and_learns_of_its_loss(store, later):
    lease = taken(store)
    later(LEASE_SECONDS * 0.8)
    assert not lease.is_held
    assert not taken(store)
    later(LEASE_SECONDS)
    rival = taken(store)
    with pytest.raises(LeaseLostError):
        lease.renew()
    assert (lease.is_held, rival.is_held) == (False, True)


def test_a_late_renewal_beats_a_waiter_that_saw_it_expire(store, later):
    lease, waiter = taken(store), Lease(store, "crawl")
    later(LEASE_SECONDS + 1)
    lease.renew()
    assert lease.is_held
    assert not waiter._take(2)
