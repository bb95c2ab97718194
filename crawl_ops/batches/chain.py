"""A chain: the runs that follow from one trigger, with the limits that hold for them alone."""

import hashlib
import time
import uuid
from dataclasses import dataclass
from typing import Any

import msgspec

from crawl_ops.errors import InputError
from crawl_ops.settings.durations import DAY
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.schedule import Moment, horizon


@dataclass(frozen=True)
class Chain:
    id: str
    started_at: float
    max_batches: int | None = None
    max_pages: int | None = None
    adddays: float = 0
    deadline: float | None = None
    refresh: bool = False
    """Seeds, feeds and sitemaps are due at its start."""
    once: bool = False
    """It plans all that is due, follows no links, and ends when that is merged."""
    stop_file: str | None = None
    batches: int = 0
    pages: int = 0
    resume: bool = False
    """With `once`: the splits that an earlier such chain left are its own, and it plans no others."""

    @classmethod
    def begin(
        cls,
        max_batches: int | None = None,
        max_pages: int | None = None,
        adddays: float = 0,
        time_limit: float | None = None,
        refresh: bool = False,
        once: bool = False,
        stop_file: str | None = None,
        resume: bool = False,
    ) -> "Chain":
        now = time.time()
        deadline = now + time_limit if time_limit else None
        limits = max_batches, max_pages, adddays, deadline
        return cls(uuid.uuid4().hex[:12], now, *limits, refresh, once, stop_file, resume=resume)

    def continues(self, planner: "Chain") -> bool:
        """Tell whether a batch that `planner` made is this chain's own."""
        return planner.id == self.id or (self.resume and planner.once)

    def moment(self) -> Moment:
        # If the clock has been set back since it began, what it has tried is unknown, so it tries nothing again.
        since = self.started_at if self.started_at <= horizon() else 0.0
        return Moment(time.time() + self.adddays * DAY, since, self.refresh)

    @property
    def may_go_on(self) -> bool:
        """Whether what its present batch leaves due can be planned again."""
        return not self.once and (self.max_batches is None or self.batches + 1 < self.max_batches)

    @property
    def pages_left(self) -> int | None:
        return None if self.max_pages is None else max(0, self.max_pages - self.pages)

    def to_json(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Chain":
        try:
            return msgspec.convert(values, cls)
        except msgspec.ValidationError as error:
            raise InputError(f"The run's chain state is not valid ({error}). Trigger the DAG without it.") from None


@dataclass(frozen=True)
class RunRecord:
    batch: int | None


def run_path(run_id: str, part: str = "plan") -> str:
    """Return where the crawl notes what a run decided. The id is hashed, since HDFS refuses some of its characters."""
    return f"runs/{hashlib.sha256(run_id.encode()).hexdigest()[:32]}-{part}.json"


def was_planned(crawl: Crawl, run_id: str) -> bool:
    return crawl.fs.stat(run_path(run_id)) is not None
