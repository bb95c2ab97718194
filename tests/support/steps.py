"""Running a batch one step at a time."""

from pathlib import Path

from crawl_ops.batches.batch import read_batch
from crawl_ops.batches.chain import Chain
from crawl_ops.steps.backup_rename import backup_rename
from crawl_ops.steps.fetch import fetch
from crawl_ops.steps.generate import generate
from crawl_ops.steps.inject import inject
from crawl_ops.steps.merge import merge
from crawl_ops.steps.plan import plan
from crawl_ops.steps.updatedb import updatedb

RUN = "run"
SPLIT_STEPS = (inject, generate, fetch, updatedb)
STEPS = (plan, *SPLIT_STEPS, merge, backup_rename)


def batch_through(last, crawl, **chain):
    """Plan a batch as the run `RUN`, run its steps up to and including `last`, and return it.

    Keywords are those of Chain.begin.
    """
    batch = plan(crawl, Chain.begin(**chain), RUN)
    for step in STEPS[1 : STEPS.index(last) + 1]:
        for target in batch.splits if step in SPLIT_STEPS else [batch.number]:
            step(crawl, target)
    return batch


def split_through(last, crawl, **chain):
    """As `batch_through`, for a batch of one split. Returns the split's name."""
    (split,) = batch_through(last, crawl, **chain).splits
    return split


def closed_batch(crawl):
    """The batch that was closed last."""
    return read_batch(crawl, crawl.current().closed_batch)


def pages(web, count, host="a.localhost"):
    """Serve the pages /0, /1 and so on, which have no links, and return their URLs."""
    return [web.page(host, f"/{number}") for number in range(count)]


def written(crawl):
    """Each file of the crawl with the time it was last written. Equal results mean that nothing was written."""
    root = Path(crawl.location)
    files = (path.relative_to(root) for path in root.rglob("*") if path.is_file())
    return {path: (root / path).stat().st_mtime_ns for path in files if path.parts[0] != "tmp"}
