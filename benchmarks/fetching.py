"""The fetcher under politeness, on a large split, and batch after batch."""

import asyncio
import resource
import statistics
import time
from collections import defaultdict
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from benchmarks.measure import jobstream, note, verdict
from benchmarks.servers import nginx, small_page_hosts
from crawl_ops.batches.chain import Chain
from crawl_ops.operations.seeding import prepare
from crawl_ops.steps.runner import run_chain

_HOSTS, _PAGES, _DELAY, _LATENCY = 1000, 25, 1.0, 0.1


def polite(folder: Path, repeats: int) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    log = asyncio.run(_serve_slowly_and_crawl(folder))
    spans = [span for host in log.values() for span in host]
    # Each host's first request waits for no delay, so it is left out of the count.
    rate = (len(spans) - _HOSTS) / (max(end for _, end in spans) - min(end for _, end in spans))
    note(f"{len(spans):,} requests to {len(log):,} hosts", f"{rate:.0f} a second")
    verdict("share of hosts / (delay + latency)", rate / (_HOSTS / (_DELAY + _LATENCY)), least=0.9)
    verdict("shortest gap, seconds", min(b[0] - a[1] for host in log.values() for a, b in pairwise(host)), least=_DELAY)


async def _serve_slowly_and_crawl(folder: Path) -> dict[bytes, list[tuple[float, float]]]:
    log: dict[bytes, list[tuple[float, float]]] = defaultdict(list)

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                lines, began = (await reader.readuntil(b"\r\n\r\n")).split(b"\r\n"), time.monotonic()
                await asyncio.sleep(_LATENCY)
                body = b"<title>%b %b</title><p>A small page." % (lines[1], lines[0])
                log[lines[1]].append((began, time.monotonic()))
                writer.write(
                    b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
                )
        writer.close()

    async with await asyncio.start_server(converse, "127.0.0.1", 0, backlog=2048) as server:
        port = server.sockets[0].getsockname()[1]
        urls = (f"http://h{host}.localhost:{port}/{page}.html\n" for host in range(_HOSTS) for page in range(_PAGES))
        (folder / "seeds.txt").write_text("".join(urls))
        await asyncio.to_thread(jobstream, "run", "--no-airflow", "-m", folder / "crawl", folder / "seeds.txt")
    return log


def large_split(folder: Path, repeats: int) -> None:
    rates = {}
    with nginx(small_page_hosts(100)) as origins:
        for size in (50_000, 500_000):
            (folder / "seeds.txt").write_text("".join(f"{origins[n % 100]}/page/{n}.html\n" for n in range(size)))
            master = folder / str(size)
            jobstream("inject", "-m", master, folder / "seeds.txt", "-D", "fetch.delay=0")
            usage = jobstream("run", "--no-airflow", "-m", master, "--batches", 1)
            rates[size] = size / usage.seconds
            note(f"a split of {size:,} URLs", f"{usage}, {rates[size]:,.0f} pages a second")
    verdict("its rate, times that of 50,000", rates[500_000] / rates[50_000], least=0.8)
    verdict("its memory, GB", usage.memory, most=1.5)


def many_batches(folder: Path, repeats: int) -> None:
    with nginx(small_page_hosts(4)) as origins:
        seeds = [f"{origins[n % 4]}/page/{n}.html" for n in range(205 * 20)]
        settings = {"fetch.delay": 0, "plan.split_size": 20, "plan.fetch_merge": 1}
        ends = [time.monotonic()]
        with prepare(str(folder / "crawl"), seeds, overrides=settings).crawl as crawl:
            run_chain(crawl, Chain.begin(max_batches=204), on_batch=lambda _: ends.append(time.monotonic()))
    took = [after - before for before, after in pairwise(ends)]
    tenth, last = statistics.median(took[5:14]), statistics.median(took[195:204])
    note("batches of 20 URLs, median of nine", f"the 10th {tenth:.2f} s, the 200th {last:.2f} s")
    verdict("the 200th, times the 10th", last / tenth, most=1.5)
