"""Politeness queues: which job may start, and when."""

import heapq
from collections import deque
from collections.abc import Iterable
from itertools import count

from crawl_ops.fetching.jobs import Job


class Queue:
    """The jobs of one host, domain or address. Times are on the monotonic clock."""

    __slots__ = ("active", "connections", "delay", "jobs", "last_end", "listed", "not_before")

    def __init__(self, delay: float, connections: int) -> None:
        self.delay = delay
        self.connections = connections
        self.jobs: deque[Job] = deque()
        self.active = 0
        self.not_before = self.last_end = float("-inf")
        self.listed = False

    def hold(self, until: float) -> None:
        self.not_before = max(self.not_before, until)

    def slow_to(self, delay: float, connections: int) -> None:
        """Tighten the limits: hosts that share a queue get the strictest of theirs."""
        self.delay = max(self.delay, delay)
        self.connections = min(self.connections, connections)
        self.hold(self.last_end + self.delay)


class Queues:
    """Hands out the queue that has waited longest, which interleaves the hosts."""

    def __init__(self) -> None:
        self._waiting: list[tuple[float, int, Queue]] = []
        self._order = count()

    def push(self, queue: Queue, job: Job) -> None:
        queue.jobs.append(job)
        if not queue.listed:
            self.offer(queue)

    def push_front(self, queue: Queue, jobs: Iterable[Job]) -> None:
        queue.jobs.extendleft(reversed(list(jobs)))
        self.offer(queue)

    def offer(self, queue: Queue) -> None:
        """List a queue again, if it has a job and a free connection."""
        if queue.jobs and not queue.listed and queue.active < queue.connections:
            queue.listed = True
            heapq.heappush(self._waiting, (queue.not_before, next(self._order), queue))

    def next_time(self) -> float:
        """Return when the next job may start."""
        while self._waiting:
            listed_for, _, queue = self._waiting[0]
            if queue.jobs and queue.active < queue.connections and listed_for >= queue.not_before:
                return listed_for
            heapq.heappop(self._waiting)
            queue.listed = False
            self.offer(queue)
        return float("inf")

    def take(self, now: float) -> Queue | None:
        """Return a queue whose first job may start now. Offer it again afterwards."""
        if self.next_time() > now:
            return None
        queue = heapq.heappop(self._waiting)[2]
        queue.listed = False
        return queue

    def started(self, queue: Queue, now: float) -> None:
        queue.active += 1
        queue.hold(now + queue.delay)

    def ended(self, queue: Queue, now: float) -> None:
        queue.active -= 1
        queue.last_end = now
        queue.hold(now + queue.delay)
        self.offer(queue)
