"""Cutting due URLs into splits: arithmetic on arrays, with no storage in sight."""

import heapq
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int32]
LEFT_OUT = -1


def best_first(scores: NDArray[np.float32], positions: NDArray[np.int64]) -> NDArray[np.uint64]:
    """Return sort keys: the higher score first, and equal scores in a fixed shuffle, which mixes their hosts."""
    bits = (scores + np.float32(0)).view(np.uint32)  # Adding zero turns -0.0 into 0.0.
    descending = np.where(bits >> 31, bits, bits ^ np.uint32(0x7FFFFFFF))
    return descending.astype(np.uint64) << np.uint64(32) | positions.astype(np.uint32) * np.uint32(2654435761)


def in_order(sort_keys: NDArray[np.uint64]) -> NDArray[np.int64]:
    """Return the indexes that sort keys of `best_first`. Each stands in for the end of its key, since sorting
    plain numbers is many times faster than an argsort."""
    index_bits = np.uint64(2 ** len(sort_keys).bit_length() - 1)
    packed = sort_keys & ~index_bits
    packed |= np.arange(len(packed), dtype=np.uint64)
    packed.sort()
    packed &= index_bits
    return packed.view(np.int64)


def ranks(groups: Ints, limits: Ints) -> Ints:
    """Return each item's place among the items of its group. 0 throughout a group that is within its limit anyway."""
    result = np.zeros(len(groups), np.int32)
    over = np.bincount(groups, minlength=len(limits)) > limits
    if over.any():
        items = np.flatnonzero(over[groups])
        narrow = groups[items].astype(np.uint16) if len(limits) <= 2**16 else groups[items]  # A radix sort.
        counts = np.bincount(narrow)
        result[items[np.argsort(narrow, kind="stable")]] = np.arange(len(items)) - np.repeat(
            counts.cumsum() - counts, counts
        )
    return result


def cut(groups: Ints, caps: Ints, sizes: Sequence[int]) -> Ints:
    """Put each item, best first, in the first split that is not full and where its group is under its cap."""
    result = np.full(len(groups), LEFT_OUT, np.int32)
    place, allowed = ranks(groups, caps), caps.astype(np.int64)
    passed_over = np.empty(0, np.int64)
    unseen = 0
    for split, size in enumerate(sizes):
        waiting = passed_over
        while True:
            fits = np.flatnonzero(place[waiting] < allowed[groups[waiting]])[:size]
            if len(fits) == size or unseen == len(groups):
                break
            more = min(len(groups), unseen + max(size - len(fits), len(waiting) // 2))
            waiting, unseen = np.concatenate([waiting, np.arange(unseen, more)]), more
        if not len(fits):
            break
        result[waiting[fits]] = split
        allowed += np.bincount(groups[waiting[fits]], minlength=len(caps))
        passed_over = np.delete(waiting, fits)
    return result


def partition(counts: Ints, seconds: NDArray[np.float64], parts: int, size: int) -> Ints:
    """Put each group in a part, so that parts take about equally long. LEFT_OUT where it fits none of that size."""
    result = np.full(len(counts), LEFT_OUT, np.int32)
    loads = [(0.0, 0, part) for part in range(parts)]
    for group in np.argsort(-seconds, kind="stable").tolist():
        if not (count := int(counts[group])):
            continue
        full = []
        while loads and loads[0][1] + count > size:
            full.append(heapq.heappop(loads))
        if loads:
            load, held, part = loads[0]
            heapq.heapreplace(loads, (load + float(seconds[group]), held + count, part))
            result[group] = part
        for each in full:
            heapq.heappush(loads, each)
    return result
