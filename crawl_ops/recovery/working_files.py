"""The files that the next run reads beside the master's: those of the open batch and of the planned splits."""

import logging
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from crawl_ops.batches.batch import Batch, Plan, batch_path, read_staged
from crawl_ops.batches.chain import Chain
from crawl_ops.batches.progress import SplitProgress
from crawl_ops.batches.split import Share, Split
from crawl_ops.errors import DamageError, JobStreamError, MissingFileError
from crawl_ops.steps.inject import Injected
from crawl_ops.steps.runner import abandon
from crawl_ops.steps.stats import Report
from crawl_ops.steps.updatedb import Updates
from crawl_ops.storage.crawl import Crawl
from crawl_ops.storage.database import translate_errors
from crawl_ops.storage.leases import Lease
from crawl_ops.storage.manifest import File, Manifest, Segment
from crawl_ops.storage.segments import SegmentFolder
from crawl_ops.storage.store import DamagedFileError

log = logging.getLogger(__name__)

T = TypeVar("T")
_MISSING = "it is missing"


class Survey:
    """Reads every working file. `damage` gives the cause for the path of each that is damaged."""

    def __init__(self, crawl: Crawl, master: Manifest) -> None:
        self._crawl = crawl
        self.damage: dict[str, str] = {}
        self._record(batch_path(master.closed_batch, "report"), Report)
        closed = self._record(batch_path(master.closed_batch), Batch)
        self.closed_damage = set(self.damage)
        self.batch = self._record(batch_path(master.closed_batch + 1), Batch)
        if self.batch:
            for name in self.batch.splits:
                self._split(SegmentFolder(crawl, name))
            self._staged(master, self.batch.number)
        self.batch_damage = set(self.damage) - self.closed_damage
        planner = self.batch or closed
        if planner and planner.rest and planner.rest.epoch == master.plan_epoch:
            self._plan(planner.rest)

    def _record(self, path: str, kind: type[T], *, required: bool = False) -> T | None:
        try:
            found = self._crawl.read_record(path, kind)
        except DamagedFileError as error:
            self.damage[path] = error.cause
            return None
        if found is None and required:
            self.damage[path] = _MISSING
        return found

    def _files(self, *files: File | None) -> None:
        for file in filter(None, files):
            if cause := self._crawl.fault_of(file):
                self.damage[file.path] = cause
            self._crawl.trim_cache()

    def _parquet(self, path: str, *, required: bool = False) -> None:
        """A file for which no checksum is noted."""
        try:
            SegmentFolder(self._crawl, "").described(path)
        except (DamagedFileError, MissingFileError, FileNotFoundError) as error:
            if self._crawl.fs.stat(path):
                self.damage[path] = error.cause if isinstance(error, DamagedFileError) else str(error)
            elif required:
                self.damage[path] = _MISSING
        self._crawl.trim_cache()

    def _split(self, folder: SegmentFolder) -> None:
        self._record(folder.progress, SplitProgress)
        split = self._record(folder.split, Split, required=True)
        if injected := self._record(folder.injected, Injected):
            self._files(injected.records, injected.known)
        elif split:
            self._parquet(split.keys, required=True)
        for path in (folder.fetch_list, *folder.host_files()):
            self._parquet(path)
        chunks = folder.chunk_paths()
        if segment := self._record(folder.seal_path, Segment):
            self._files(*segment.files())
        else:
            for path in chunks:
                self._parquet(path)
            # The next chunk takes the number after their count, so a gap would stop the fetch.
            for path in map(folder.chunk_path, range(1, len(chunks) + 1)):
                if path not in chunks and not self._crawl.fs.stat(folder.seal_path) and not self._crawl.fs.stat(path):
                    self.damage[path] = _MISSING
        if updates := self._record(folder.updated, Updates):
            self._files(*updates.files())

    def _staged(self, master: Manifest, number: int) -> None:
        try:
            staged = read_staged(self._crawl, number)
        except DamageError:
            self.damage[batch_path(number, "staged")] = "it cannot be read as a manifest"
            return
        if staged and staged.version == master.version + 1:
            self._files(*set(staged.files()) - set(master.files()))

    def _plan(self, plan: Plan) -> None:
        for index in (index for batch in plan.batches for index in batch):
            self._record(plan.share_path(index), Share, required=True)
            self._parquet(plan.keys_path(index), required=True)


def mend_working_files(crawl: Crawl, backup: str | None) -> list[str]:
    """Merge what a damaged batch has saved whole, and close it. The rest is still due. Returns what was done."""
    master = crawl.current()
    survey, done = Survey(crawl, master), []
    for path in sorted(survey.closed_damage):
        crawl.fs.delete(path)
        done.append(f"Deleted {path}, which the crawl can do without.")
    if survey.batch_damage:
        number = master.closed_batch + 1
        batch = survey.batch or Batch(number, _splits_of(crawl, number), Chain.begin())
        for name in ("crawl", *batch.splits):
            if holder := Lease(crawl, name).holder():
                raise JobStreamError(f"Batch {number} is being fetched by {holder}. Stop it, then repair again.")
        crawl.fs.delete(batch_path(number, "staged"))
        for name in batch.splits:
            _reseal(crawl, SegmentFolder(crawl, name), number, survey.batch_damage)
        crawl.write_record(batch_path(number), replace(batch, rest=None))
        abandon(crawl, backup)
        done.append(f"Merged what batch {number} had saved whole, and closed it. The rest of its URLs are due.")
    elif set(survey.damage) - survey.closed_damage:
        crawl.change("repair", lambda draft: replace(draft, plan_epoch=draft.plan_epoch + 1))
        done.append("Dropped the planned splits. The next run plans them again.")
    return done


def _splits_of(crawl: Crawl, number: int) -> tuple[str, ...]:
    names = []
    for info in crawl.fs.list("segments"):
        with suppress(DamageError):
            split = crawl.read_record(info.path, Split) if info.path.endswith("/split.json") else None
            if split and split.batch == number:
                names.append(split.name)
    return tuple(sorted(names))


def _reseal(crawl: Crawl, folder: SegmentFolder, batch: int, damage: set[str]) -> None:
    if not (own := {path for path in damage if path.startswith(f"{folder.path}/")}):
        return
    crawl.fs.delete(folder.updated)
    if folder.split in own:
        crawl.write_record(folder.split, Split(folder.name, batch, "", Share(0, 0), None))
    segment = None if folder.seal_path in own else folder.sealed()
    if segment is None or own & {file.path for file in segment.files()}:
        paths = [chunk.path for chunk in segment.chunks] if segment else _unsealed(crawl, folder)
        whole = []
        for path in paths:
            with suppress(DamageError):
                whole += [] if path in own else [folder.described(path)]
        with translate_errors(crawl):
            crawl.fs.delete(folder.seal_path)
            folder.seal(whole)
    for path in own - {folder.split, folder.seal_path}:
        crawl.fs.delete(path)


def _unsealed(crawl: Crawl, folder: SegmentFolder) -> list[str]:
    """Sealing joins small chunks into `pages-` files and then deletes them. Both would hold a page twice."""
    joined = [info.path for info in crawl.fs.list(folder.path) if "/pages-" in info.path]
    return folder.chunk_paths() or joined
