"""The best due URLs of one scan, cut into splits. Keys wait on scratch disk; only numbers are held in memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from crawl_ops.fetching.names import queue_names
from crawl_ops.settings.model import Settings
from crawl_ops.steps.plan.cutting import LEFT_OUT, Ints, best_first, cut, in_order, partition, ranks
from crawl_ops.storage.store import Store

_LEAST_KEPT = 1_000_000
_TYPICAL_RESPONSE = 0.05
_NO_CAP = 2**31 - 1


@dataclass(frozen=True)
class Pace:
    """How fast each host may be fetched, and so how many of its URLs a split may hold."""

    settings: Settings
    crawl_delays: dict[str, float]

    def delay(self, host: str) -> float:
        return max(self.settings.delay_of(host), self.crawl_delays.get(host, 0))

    def cap(self, host: str) -> int:
        delay = self.delay(host)
        by_time = max(1, int(min(self.settings.fetch.time_limit / delay, _NO_CAP))) if delay else _NO_CAP
        return min(by_time, self.settings.plan.max_per_split or _NO_CAP, self.settings.plan.split_size)


class Selection:
    def __init__(self, store: Store, pace: Pace, sizes: Sequence[int], due: Iterable[pa.Table]) -> None:
        """Select for rounds of the given sizes. Exact up to a million due URLs, or a quarter more than the rounds
        hold; past that the last rounds may have room left, but no limit is ever passed."""
        self._store, self._pace, self._rounds = store, pace, len(sizes)
        self._kept = max(_LEAST_KEPT, sum(sizes) * 5 // 4)
        self._files: list[tuple[Path, int]] = []
        self._host_ids: dict[str, int] = {}
        self._due = np.empty(0, np.int64)
        self._order, self._host, self._position = np.empty(0, np.uint64), np.empty(0, np.int32), np.empty(0, np.int64)
        self._new: list[tuple[NDArray[np.uint64], Ints, NDArray[np.int64]]] = []
        """More of those three, not yet sorted in."""
        self._seen = 0
        self.is_exact = True
        """No due URL had to be dropped during the scan."""
        self._worst = np.uint64(2**64 - 1)
        for table in due:
            self._add(table)
        self._sort()
        groups, caps = self._capped_groups()
        self.split: Ints = cut(groups[self._host], caps, sizes)
        """Of each candidate."""

    @property
    def hosts(self) -> list[str]:
        return list(self._host_ids)

    def spread(self, parts: int, by: str, size: int) -> None:
        """Turn each round r into the splits from r * parts on, which share no host, domain or ip."""
        chosen = np.flatnonzero(self.split != LEFT_OUT)
        hosts, selected = self.hosts, np.unique(self._host[chosen]).tolist()
        group_of = np.zeros(len(hosts), np.int32)
        group_of[selected] = self._groups([hosts[index] for index in selected], by)
        seconds = np.array([self._pace.delay(host) + _TYPICAL_RESPONSE for host in hosts])
        rounds = self.split[chosen]
        for number in np.unique(rounds).tolist():
            items = chosen[rounds == number]
            groups = group_of[self._host[items]]
            fits = ranks(groups, np.full(int(groups.max()) + 1, size, np.int32)) < size
            self.split[items[~fits]] = LEFT_OUT
            items, groups = items[fits], groups[fits]
            counts = np.bincount(groups).astype(np.int32)
            part = partition(counts, np.bincount(groups, seconds[self._host[items]]).astype(np.float64), parts, size)[
                groups
            ]
            self.split[items] = np.where(part == LEFT_OUT, LEFT_OUT, number * parts + part)

    def last_splits(self) -> dict[str, int]:
        """Return for each host whose due URLs were all selected, the split that holds the last of them."""
        last = self._last_splits()
        return {host: int(last[index]) for host, index in self._host_ids.items() if last[index] != _NO_CAP}

    def hosts_after(self, splits: Sequence[int]) -> list[int]:
        """Count, for each of some splits, the hosts that have due URLs in a later one or in none."""
        last = np.sort(self._last_splits())
        return list(map(int, len(last) - np.searchsorted(last, splits, "right")))

    def write_keys(self) -> Iterator[tuple[int, Path, int]]:
        """Return each split that is not empty, with a scratch file of its keys, sorted, and their number."""
        pieces: dict[int, list[tuple[Path, int]]] = {}
        chosen = self.split != LEFT_OUT
        positions, splits = self._position[chosen], self.split[chosen]
        for path, start in self._files:
            keys = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
            here = (positions >= start) & (positions < start + len(keys))
            split_of = np.full(len(keys), LEFT_OUT, np.int32)
            split_of[positions[here] - start] = splits[here]
            grouped = self._store.scratch(".arrow")
            with pa.ipc.new_file(str(grouped), keys.schema) as writer:
                for index, split in enumerate(np.flatnonzero(np.bincount(splits[here])).tolist()):
                    writer.write_batch(keys.take(np.flatnonzero(split_of == split)).combine_chunks().to_batches()[0])
                    pieces.setdefault(split, []).append((grouped, index))
            path.unlink()
        for split in sorted(pieces):
            table = pa.Table.from_batches(
                pa.ipc.open_file(pa.memory_map(str(path))).get_batch(index) for path, index in pieces[split]
            )
            target = self._store.scratch()
            pq.write_table(table, target, compression="zstd", use_dictionary=False, write_statistics=False)
            yield split, target, len(table)

    def _last_splits(self) -> Ints:
        chosen = self.split != LEFT_OUT
        hosts = self._host[chosen]
        last = np.full(len(self._due), LEFT_OUT, np.int32)
        np.maximum.at(last, hosts, self.split[chosen])
        last[np.bincount(hosts, minlength=len(self._due)) != self._due] = _NO_CAP
        return last

    def _add(self, due: pa.Table) -> None:
        if not len(due):
            return
        encoded = due["host"].combine_chunks().dictionary_encode()
        ids = np.array(
            [self._host_ids.setdefault(h, len(self._host_ids)) for h in encoded.dictionary.to_pylist()], np.int32
        )
        host = ids[encoded.indices.to_numpy()]
        counts = np.bincount(host, minlength=len(self._host_ids))
        self._due = np.pad(self._due, (0, len(counts) - len(self._due))) + counts
        order = best_first(due["score"].to_numpy(), np.arange(self._seen, self._seen + len(due)))
        good = np.flatnonzero(order <= self._worst)
        keys = due.select(["key"]) if len(good) == len(due) else due.select(["key"]).take(good)
        path = self._store.scratch(".arrow")
        with pa.ipc.new_file(str(path), keys.schema) as writer:
            writer.write_table(keys)
        self._files.append((path, self._seen))
        self._new.append((order[good], host[good], np.arange(self._seen, self._seen + len(good))))
        self._seen += len(due)
        if len(self._order) + sum(len(part[0]) for part in self._new) > self._kept * 3 // 2:
            self._prune()

    def _prune(self) -> None:
        self.is_exact = False
        self._sort()
        groups, caps = self._capped_groups()
        in_all = np.minimum(caps.astype(np.int64) * self._rounds, _NO_CAP).astype(np.int32)
        self._keep(np.flatnonzero(ranks(groups[self._host], in_all) < in_all[groups[self._host]])[: self._kept])
        if len(self._order) == self._kept:
            self._worst = self._order[-1]
        used = np.flatnonzero(np.bincount(self._host))
        renumbered = np.zeros(len(self._due), np.int32)
        renumbered[used] = np.arange(len(used))
        hosts = self.hosts
        self._host_ids = {hosts[old]: new for new, old in enumerate(used.tolist())}
        self._host, self._due = renumbered[self._host], self._due[used]

    def _sort(self) -> None:
        columns = zip((self._order, self._host, self._position), *self._new, strict=True)
        self._order, self._host, self._position = map(np.concatenate, columns)
        del columns
        self._new.clear()
        self._keep(in_order(self._order))

    def _keep(self, items: NDArray[np.intp]) -> None:
        self._order, self._host, self._position = self._order[items], self._host[items], self._position[items]

    def _capped_groups(self) -> tuple[Ints, Ints]:
        """Return each host's group, and each group's cap."""
        settings, hosts = self._pace.settings, self.hosts
        by_domain = settings.plan.count_by == "domain" or settings.fetch.queue_by == "domain"
        groups = self._groups(hosts, "domain" if by_domain else "host")
        caps = np.full(len(hosts), _NO_CAP, np.int32)
        np.minimum.at(caps, groups, np.array([self._pace.cap(host) for host in hosts], np.int32))
        return groups, caps

    def _groups(self, hosts: list[str], by: str) -> Ints:
        names = queue_names(hosts, by, self._pace.settings.fetch.resolve)
        numbers: dict[str, int] = {}
        return np.array([numbers.setdefault(names[host], len(numbers)) for host in hosts], np.int32)
