"""One pass over the crawldb for the URLs that may be fetched now."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pyarrow as pa

from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.database import Database, arrow, downloaded_sql, one, parquet, run
from crawl_ops.storage.manifest import Manifest, Region
from crawl_ops.storage.regions import table_sql
from crawl_ops.storage.schedule import DUE_FROM, Moment

BLOCKED = """(
    seconds(blocked_until) > CASE WHEN asked OR seconds(updated_at) >= $since THEN $clock ELSE $now END
        + CASE WHEN asked AND seconds(updated_at) < $since THEN $max_wait ELSE 0 END
    OR blocked_until IS NOT NULL AND seconds(updated_at) >= greatest($since, $clock - 3600)
)"""
"""A host that is left alone. `--adddays` does not end a wait that its server asked for, and a host that a chain
has given up is not tried again in it for an hour, so that the chain cannot spin."""

NEVER_TRIED = "(status = 'unfetched' AND retries = 0)"


def due_params(master: Manifest, moment: Moment) -> dict[str, Any]:
    """The parameters of DUE and BLOCKED."""
    settings = master.settings
    limits = {"max_interval": settings.recrawl.max_interval, "max_wait": settings.fetch.max_wait}
    return {**asdict(moment), **limits, "clock": time.time()}


class Scan:
    """`exclude`: local Parquet files with keys to leave out."""

    def __init__(
        self, crawl: Crawl, db: Database, master: Manifest, moment: Moment, exclude: Sequence[Path] = ()
    ) -> None:
        self._crawl, self._db, self._master, self._moment, self._exclude = crawl, db, master, moment, exclude
        settings = master.settings
        self._params = {
            **due_params(master, moment),
            "min_score": settings.plan.min_score,
            "host_cap": settings.scope.max_pages_per_host,
        }
        hosts = table_sql(crawl, master, "hosts")
        run(db, f"CREATE OR REPLACE TEMP TABLE blocked AS SELECT host FROM {hosts} WHERE {BLOCKED}", self._params)
        self.has_caps = make_budgets(crawl, db, master)

    def regions(self) -> Iterator[pa.Table]:
        """Key, host and score of each region's due URLs, in key order."""
        for region in self._master.regions():
            if self._may_be_due(region):
                yield self._due(region)
                self._crawl.trim_cache()

    def budgets(self) -> list[tuple[str, str, int]]:
        """After the scan: host, the capped site or host that it counts toward, and the pages left to that."""
        query = "SELECT host, budget, greatest(room, 0) FROM budget_hosts JOIN budgets USING (budget)"
        return self._db.execute(query).fetchall() if self.has_caps else []

    def _may_be_due(self, region: Region) -> bool:
        now = self._moment.now
        if region.earliest_due is None or region.latest_due is None:
            return False
        return (
            self._moment.refresh or region.earliest_due <= now or region.latest_due > now + self._params["max_interval"]
        )

    def _due(self, region: Region) -> pa.Table:
        db, conditions = self._db, [DUE]
        if self._params["min_score"] is not None:
            conditions.append("score >= $min_score")
        if one(db, "SELECT count(*) FROM blocked")[0]:
            conditions.append("host NOT IN (FROM blocked)")
        if self._exclude:
            conditions.append(f"key NOT IN (SELECT key FROM {parquet(self._exclude)})")
        due = f"FROM {downloaded_sql(self._crawl, [region.file])} WHERE {' AND '.join(conditions)}"
        if not self.has_caps:
            order = "ORDER BY key" if len(conditions) > 1 else ""
            return arrow(db, f"SELECT key, host, score::FLOAT AS score {due} {order}", self._params)
        within_caps = f"""
            CREATE OR REPLACE TEMP TABLE due AS
            SELECT key, host, score, budget, {NEVER_TRIED} AS untried
            FROM ({_budgeted(f"({due})")}) LEFT JOIN budgets USING (budget)
            QUALIFY budget IS NULL OR NOT untried
                 OR row_number() OVER (PARTITION BY budget, untried ORDER BY score DESC, depth, key) <= room"""
        run(db, within_caps, self._params)
        db.execute("""
            UPDATE budgets SET room = room - taken
            FROM (SELECT budget, count(*) AS taken FROM due WHERE untried GROUP BY budget) used
            WHERE used.budget = budgets.budget""")
        return db.sql("SELECT key, host, score::FLOAT AS score FROM due ORDER BY key").to_arrow_table()


def make_budgets(crawl: Crawl, db: Database, master: Manifest) -> bool:
    """Where page caps are set, fill `budgets` (budget, room, waiting) and `budget_hosts`. That takes a pass."""
    host_cap = master.settings.scope.max_pages_per_host
    capped = f"SELECT url AS site, max_pages FROM {table_sql(crawl, master, 'sites')} WHERE max_pages IS NOT NULL"
    if not one(db, f"CREATE OR REPLACE TEMP TABLE capped_sites AS {capped}")[0] and host_cap is None:
        return False
    db.execute(
        "CREATE OR REPLACE TEMP TABLE budget_hosts (host VARCHAR, budget VARCHAR, cap INT, tried INT, waiting INT)"
    )
    for region in master.regions():
        query = f"""
            INSERT INTO budget_hosts
            SELECT host, budget, cap, count(*) FILTER (NOT {NEVER_TRIED}), count(*) FILTER ({NEVER_TRIED})
            FROM ({_budgeted(downloaded_sql(crawl, [region.file]))}) WHERE budget IS NOT NULL GROUP BY ALL"""
        run(db, query, {"host_cap": host_cap})
        crawl.trim_cache()
    db.execute("""
        CREATE OR REPLACE TEMP TABLE budgets AS
        SELECT budget, (cap - sum(tried))::BIGINT AS room, sum(waiting)::BIGINT AS waiting
        FROM budget_hosts GROUP BY budget, cap""")
    return True


def _budgeted(records: str) -> str:
    return f"""
        SELECT *, coalesce(max_pages, $host_cap::INT) AS cap,
               CASE WHEN max_pages IS NOT NULL THEN site WHEN cap IS NOT NULL THEN host END AS budget
        FROM {records} LEFT JOIN capped_sites USING (site)"""


DUE = f"""(
    (   {DUE_FROM} <= $now
        OR seconds(next_fetch) > $now + greatest($max_interval, fetch_interval) + 86400
        OR $refresh AND next_fetch IS NOT NULL AND (depth = 0 OR kind <> 'page') AND status <> 'gone'
    ) AND coalesce(seconds(last_fetch) < $since, true)
)"""
"""Takes the fields of Moment and `max_interval`. A due time further off than any interval is a clock's error."""
