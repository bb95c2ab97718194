"""The limit: turbohtml and zstd alone on a crawl's HTML. Prints seconds and CPU-seconds.

Usage: python -m benchmarks.bare_parse CRAWL
"""

import sys

import pyarrow as pa
import turbohtml

from benchmarks.measure import timed
from crawl_ops import open_crawl

HTML_PAGES = "FROM pages WHERE content_type LIKE '%html%'"


def parse_and_compress(bodies: list[bytes]) -> None:
    zstd = pa.Codec("zstd", 1)
    for body in bodies:
        turbohtml.parse(body, encoding="utf-8", positions=False)
        zstd.compress(body)


if __name__ == "__main__":
    with open_crawl(sys.argv[1]) as crawl:
        pages = crawl.sql(f"SELECT content {HTML_PAGES}")["content"].to_pylist()
    usage = timed(lambda: parse_and_compress(pages))
    print(usage.seconds, usage.cpu)
