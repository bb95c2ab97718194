"""Real documentation sites with no delay, from seed to commit: beside Scrapy, beside the limit, and through Airflow."""

import subprocess
import sys
from pathlib import Path

from benchmarks.bare_parse import HTML_PAGES
from benchmarks.measure import CACHE, ROOT, Usage, jobstream, measure, median, note, self_timed, verdict
from benchmarks.servers import documentation_hosts, nginx
from crawl_ops import open_crawl
from crawl_ops.fetching.workers.pool import PARSER_ENVIRONMENT
from crawl_ops.storage.crawl import Crawl

SCRAPY = "scrapy==2.19.0"
_SETTINGS = ("-D", "fetch.delay=0", "-D", "fetch.per_host=8")


def beside_scrapy(folder: Path, repeats: int) -> None:
    """Scrapy gets a quarter of the hosts. The contenders take turns, so that a slow spell of the machine hits all."""
    rounds = []
    with nginx(documentation_hosts(8)) as origins:
        seeds = [f"{origin}/index.html" for origin in origins]
        for n in range(repeats):
            master, output = folder / f"all-{n}", folder / f"scrapy-{n}.jsonl"
            rounds.append(
                (
                    _crawl(master, seeds),
                    self_timed("benchmarks.bare_parse", master, env=PARSER_ENVIRONMENT),
                    _crawl(folder / f"quarter-{n}", seeds[:8]),
                    measure(_scrapy_python(), ROOT / "benchmarks/scrapy_spider.py", output, *seeds[:8]),
                )
            )
    ours, limit, quarter, theirs = map(median, zip(*rounds, strict=True))
    with open_crawl(master) as crawl:
        (totals,) = crawl.sql(f"SELECT count(*) AS pages, sum(octet_length(content)) AS size {HTML_PAGES}").to_pylist()
    pages, their_pages = totals["pages"], output.read_bytes().count(b"\n")
    note(f"JobStream, {pages:,} HTML pages on 32 hosts", ours)
    note("JobStream, 8 of the hosts", quarter)
    note(f"Scrapy, {their_pages:,} pages on those 8 hosts", theirs)
    note(f"lexbor and zstd alone, {int(totals['size']) / 1e6:.0f} MB", limit)
    verdict("pages per CPU-second, times Scrapy's", pages / ours.cpu / (their_pages / theirs.cpu), least=15)
    verdict("pages per second, times Scrapy's", pages / ours.seconds / (their_pages / theirs.seconds), least=25)
    verdict("the same 8 hosts, times faster", theirs.seconds / quarter.seconds, least=8)
    verdict("CPU, times that of lexbor and zstd", ours.cpu / limit.cpu, most=3.5)


def through_airflow(folder: Path, repeats: int) -> None:
    """The same pages in one batch and in several, each in a new Airflow, which parts its start from a batch's cost."""
    extra = {}
    with nginx(documentation_hosts(1)) as origins:
        seeds = [f"{origin}/index.html" for origin in origins]
        for name, cutting in (("whole", ()), ("cut", ("-s", "1200", "-f", "1"))):
            direct = median([_crawl(folder / f"{name}-direct-{n}", seeds, *cutting) for n in range(repeats)])
            runs = []
            for n in range(repeats):
                env = {"JOBSTREAM_HOME": str(folder / f"{name}-home-{n}")}
                runs.append(jobstream("run", "-m", folder / f"{name}-{n}", *seeds, *_SETTINGS, *cutting, env=env))
            batches = Crawl.open(folder / f"{name}-0").current().closed_batch
            note(f"in {batches} batches", f"{median(runs).seconds:.1f} s, and {direct.seconds:.1f} s with --no-airflow")
            extra[batches] = median(runs).seconds - direct.seconds
    a_batch = (extra[max(extra)] - extra[1]) / (max(extra) - 1)
    verdict("seconds more to start and stop", extra[1] - a_batch, most=30)
    verdict("seconds more for a batch", a_batch, most=10)


def on_hdfs(folder: Path, repeats: int) -> None:
    from tests.servers import hdfs

    with nginx(documentation_hosts(1)) as origins, hdfs() as cluster:
        seeds = [f"{origin}/index.html" for origin in origins]
        _crawl(cluster.location(), seeds)  # The servers' first requests load and compile their code.
        local = median([_crawl(folder / str(n), seeds) for n in range(repeats)])
        remote = median([_crawl(cluster.location(), seeds) for _ in range(repeats)])
    note("4 hosts, on local disk", local)
    note("on HDFS, whose servers share the cores", remote)
    verdict("time on HDFS, times that on local disk", remote.seconds / local.seconds, most=2)


def _crawl(master: Path | str, seeds: list[str], *flags: str) -> Usage:
    return jobstream("run", "--no-airflow", "-m", master, *seeds, *_SETTINGS, *flags)


def _scrapy_python() -> Path:
    """Scrapy has an environment of its own, so that its pins never meet the product's."""
    python = CACHE / "scrapy/bin/python"
    if not (CACHE / "scrapy/bin/scrapy").exists():
        subprocess.run([sys.executable, "-m", "venv", CACHE / "scrapy"], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", SCRAPY], check=True)
    return python
