"""Start fetches in the order of their splits, without holding a worker slot while they wait.

The crawl's lease is what protects the hosts. This only keeps the waiting cheap. Airflow's own limits on a task's
concurrency are fixed when the DAG is parsed, whereas `plan.parallel` is a setting of the crawl.
"""

import logging
import time
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.sdk.exceptions import AirflowRescheduleException

log = logging.getLogger(__name__)

_FINISHED = {"success", "failed", "upstream_failed", "skipped", "removed"}
_POLL_SECONDS = 10  # a short fetch is over sooner than a task is started again
# A worker can take five seconds to report that a task has ended. If the task is queued again by then, Airflow
# counts the report as a failed try.
_MIN_PAUSE_SECONDS = 12


def await_turn(ti: Any, parallel: int, reschedules: int) -> None:
    """Wait until fewer than `parallel` earlier fetches are unfinished. If that takes long, reschedule the task."""
    deadline = time.monotonic() + _POLL_SECONDS
    while ti.map_index >= parallel:
        states = ti.get_task_states(ti.dag_id, task_ids=[ti.task_id], run_ids=[ti.run_id])[ti.run_id]
        earlier = (states.get(f"{ti.task_id}_{index}", "removed") for index in range(ti.map_index))
        place = sum(state not in _FINISHED for state in earlier) - parallel + 1
        if place <= 0:
            return
        if place > 3 or reschedules > 2 or time.monotonic() > deadline:
            pause = min(_MIN_PAUSE_SECONDS + (place - 1) * min(reschedules, 15), 300)
            log.info("Number %d in line to fetch. Looking again in %d s.", place, pause)
            raise AirflowRescheduleException(datetime.now(UTC) + timedelta(seconds=pause))  # type: ignore[no-untyped-call]
        time.sleep(0.25 * place)
