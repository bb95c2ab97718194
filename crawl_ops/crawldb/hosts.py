"""The rules on the hosts table: which state holds, and which hosts are blocked."""

from collections.abc import Iterable

from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.database import Database, downloaded_sql, name_values
from crawl_ops.storage.host_state import HostState, read_states
from crawl_ops.storage.manifest import Manifest
from crawl_ops.storage.regions import Edit, apply_edit, sorted_file, table_sql
from crawl_ops.storage.schedule import Moment
from crawl_ops.storage.schemas import HOSTS
from crawl_ops.storage.segments import SegmentFolder


def latest_hosts(crawl: Crawl, segments: Iterable[str], also: str | None = None) -> str:
    """SQL for the latest state of each host that some segments' fetches saved."""
    rows = downloaded_sql(crawl, (path for name in segments for path in SegmentFolder(crawl, name).host_files()), HOSTS)
    rows = f"(FROM {rows} UNION ALL BY NAME {also})" if also else rows
    return f"FROM {rows} QUALIFY row_number() OVER (PARTITION BY host ORDER BY updated_at DESC) = 1"


def host_states(
    crawl: Crawl, db: Database, master: Manifest, segments: Iterable[str], moment: Moment | None, hosts: Iterable[str]
) -> dict[str, HostState]:
    """The states of some hosts, and of any other that a redirect must not hurry."""
    name_values(db, "wanted_hosts", "host", hosts)
    wanted = "host IN (FROM wanted_hosts) OR blocked_until > now() OR seconds(last_request) + delay > seconds(now())"
    rows = latest_hosts(crawl, segments, f"FROM {table_sql(crawl, master, 'hosts')} WHERE {wanted}")
    states = {state.host: state for state in read_states(db, rows)}
    for state in states.values():
        from_before = moment is not None and (state.updated_at or 0) < moment.since
        if moment and from_before and not state.asked and (state.blocked_until or 0) <= moment.now:
            state.blocked_until = None  # Over, if only by --adddays.
    return states


def lift_blocks(crawl: Crawl, db: Database, draft: Manifest, condition: str) -> Manifest:
    """End the crawler's own back-off from some hosts. A wait that a server asked for stays."""
    if not draft.rows("hosts"):
        return draft
    query = f"""
        SELECT key, NULL AS blocked_until FROM {table_sql(crawl, draft, "hosts")}
        WHERE blocked_until IS NOT NULL AND NOT asked AND {condition}"""
    return apply_edit(crawl, db, draft, Edit("hosts", [sorted_file(crawl, db, query)]))
