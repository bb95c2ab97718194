"""A broad web of small, uneven hosts that link to each other, crawled from a few seeds at the default delay."""

import asyncio
import heapq
import random
import resource
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from benchmarks.measure import Usage, jobstream, note, verdict
from benchmarks.servers import free_port

DELAY = 1.0
_LATENCY, _SLOW_LATENCY, _BAD_SHARE = 0.05, 2.0, 0.06
_IDLE = 5
"""A second with this many requests, or fewer, is idle."""

Page = tuple[int, int]


class BroadWeb:
    def __init__(self, hosts: int, seeds: int) -> None:
        chance = random.Random(1)
        self.seeds = [(host, 0) for host in range(seeds)]
        faults = ("slow", "hanging", "refusing")
        self.faults = {host: chance.choice(faults) for host in range(hosts) if chance.random() < _BAD_SHARE}
        self.links: dict[Page, list[Page]] = {}
        for host in range(hosts):
            pages = chance.randint(1, 25)
            for page in range(pages):
                own = [(host, child) for child in range(3 * page + 1, min(pages, 3 * page + 4))]
                self.links[host, page] = [*own, *((chance.randrange(hosts), 0) for _ in range(chance.randint(0, 2)))]

    def latency(self, host: int) -> float | None:
        """None for a host that never answers."""
        return {None: _LATENCY, "slow": _SLOW_LATENCY}.get(self.faults.get(host))

    def least_times(self) -> list[float]:
        """When a crawler with no limit but the delay, and no cost, would make each request that gets an answer."""
        found, known, starts = [(0.0, page) for page in self.seeds], set(), []
        free_at: dict[int, float] = {}
        while found:
            at, (host, page) = heapq.heappop(found)
            if (host, page) in known or (latency := self.latency(host)) is None:
                continue
            known.add((host, page))
            for _ in range(1 if host in free_at else 2):  # robots.txt comes first.
                starts.append(max(at, free_at.get(host, 0)))
                free_at[host] = starts[-1] + latency + DELAY
            for link in self.links[host, page]:
                heapq.heappush(found, (starts[-1] + latency, link))
        return sorted(starts)


@dataclass(frozen=True)
class Result:
    usage: Usage
    spans: dict[int, list[tuple[float, float]]]
    """By host, the start and end of each request that was answered."""

    @property
    def starts(self) -> list[float]:
        starts = sorted(start for spans in self.spans.values() for start, _ in spans)
        return [start - starts[0] for start in starts]

    @property
    def shortest_gap(self) -> float:
        return min(after[0] - before[1] for spans in self.spans.values() for before, after in pairwise(spans))


def most_made_by(starts: list[float]) -> float:
    return starts[len(starts) * 95 // 100]


def crawl(web: BroadWeb, folder: Path, *flags: str) -> Result:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    return asyncio.run(_serve_and_crawl(web, folder, flags))


async def _serve_and_crawl(web: BroadWeb, folder: Path, flags: tuple[str, ...]) -> Result:
    spans: dict[int, list[tuple[float, float]]] = defaultdict(list)

    def url(host: int, page: int) -> str:
        return f"http://h{host}.localhost:{closed if web.faults.get(host) == 'refusing' else port}/{page}"

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                words, began = (await reader.readuntil(b"\r\n\r\n")).decode().split(), time.monotonic()
                host, path = int(words[4][1:].partition(".")[0]), words[1][1:]
                if (latency := web.latency(host)) is None:
                    continue
                await asyncio.sleep(latency)
                anchors = (
                    (f"<a href={url(*link)}>A link</a>" for link in web.links[host, int(path)])
                    if path.isdigit()
                    else ()
                )
                body = f"<title>Page {path} of {host}</title>{''.join(anchors)}"
                spans[host].append((began, time.monotonic()))
                writer.write(
                    f"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
                )
        writer.close()

    async with await asyncio.start_server(converse, "127.0.0.1", 0, backlog=2048) as server:
        port, closed = server.sockets[0].getsockname()[1], free_port()
        command = "run", "--no-airflow", "-m", folder / "crawl", "-D", "scope.mode=any", *flags
        return Result(await asyncio.to_thread(jobstream, *command, *(url(*seed) for seed in web.seeds)), spans)


def two_thousand_hosts(folder: Path, repeats: int) -> None:
    web = BroadWeb(hosts=2000, seeds=50)
    result, least = crawl(web, folder), web.least_times()
    starts, per_second = result.starts, defaultdict(int)
    for start in starts:
        per_second[int(start)] += 1
    idle = round(result.usage.seconds) - sum(count > _IDLE for count in per_second.values())
    note(f"{len(starts):,} of {len(least):,} requests to {len(result.spans):,} hosts", result.usage)
    note(f"seconds with {_IDLE} requests or fewer", f"{idle}, {idle / result.usage.seconds:.0%}")
    note("the last request", f"at {starts[-1]:.1f} s; at the least {least[-1]:.1f} s")
    note("95% of the requests", f"by {most_made_by(starts):.1f} s; at the least {most_made_by(least):.1f} s")
    verdict("that time, times the least", most_made_by(starts) / most_made_by(least), most=2)
    verdict("shortest gap, seconds", result.shortest_gap, least=DELAY)
