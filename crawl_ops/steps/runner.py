"""Running the steps in this process, in the DAG's order."""

from collections.abc import Callable

from crawl_ops.batches.batch import open_batch
from crawl_ops.batches.chain import Chain
from crawl_ops.steps.backup_rename import backup_rename
from crawl_ops.steps.fetch import fetch
from crawl_ops.steps.generate import generate
from crawl_ops.steps.inject import inject
from crawl_ops.steps.merge import merge
from crawl_ops.steps.more import Decision, more
from crawl_ops.steps.plan import plan
from crawl_ops.steps.stats import Report, stats
from crawl_ops.steps.updatedb import updatedb
from crawl_ops.storage.backup import open_backup
from crawl_ops.storage.crawl import Crawl


def run_chain(
    crawl: Crawl, chain: Chain, backup: str | None = None, on_batch: Callable[[Report], None] = lambda report: None
) -> Decision:
    """Run batches until `more` ends the chain. Splits run one after another, whatever `plan.parallel` says."""
    open_backup(crawl, backup)
    while True:
        run_id = f"direct-{chain.id}-{chain.batches}"
        if batch := plan(crawl, chain, run_id, parallel=1):
            for split in batch.splits:
                for step in (inject, generate, fetch, updatedb):
                    step(crawl, split)
            merge(crawl, batch.number)
            backup_rename(crawl, batch.number, backup)
            on_batch(stats(crawl, batch.number))
        decision = more(crawl, chain, run_id)
        crawl.close()
        if decision.next is None:
            return decision
        chain = decision.next


def abandon(crawl: Crawl, backup: str | None = None) -> Report | None:
    """Merge what the open batch has saved, and close it. The rest stays due. Return None if no batch is open."""
    if (batch := open_batch(crawl)) is None:
        return None
    for split in batch.splits:
        fetch(crawl, split, request=False)
        updatedb(crawl, split)
    backup_rename(crawl, batch.number, backup)
    return stats(crawl, batch.number)
