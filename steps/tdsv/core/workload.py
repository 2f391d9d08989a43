"""Work divided into blocks. The data alone decides the blocks, so no result depends on the number of jobs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import partial, reduce
from operator import iadd
from typing import Any, Generic, Self, TypeVar, cast

import numpy as np

T = TypeVar("T")
R = TypeVar("R")

MapJobs = Callable[[Callable[[Iterable[Any]], Any], Sequence[Any]], Iterable[Any]]
"""Calls the function on each of n shards, of which the k-th is blocks[k::n], and gives the n results."""


def in_process(function: Callable[[Iterable[T]], R], blocks: Sequence[T]) -> list[R]:
    return [function(blocks)]


@dataclass
class Accumulator:
    """What an E-step returns. `sum_over` adds the fields, with arrays in float64 and in place, since they are large."""

    def __radd__(self, zero: int) -> Self:
        values = (getattr(self, item.name) for item in fields(self))
        return type(self)(*(value.astype(float) if isinstance(value, np.ndarray) else zero + value for value in values))

    def __iadd__(self, other: Self) -> Self:
        for item in fields(self):
            setattr(self, item.name, iadd(getattr(self, item.name), getattr(other, item.name)))
        return self


@dataclass(frozen=True)
class Workload(Generic[T]):
    """Blocks, and the means to run a picklable function on each."""

    blocks: Sequence[T]
    map_jobs: MapJobs = field(default=in_process)

    def sum(self, function: Callable[[T], R]) -> R:
        return reduce(iadd, self.map_jobs(partial(sum_over, function), self.blocks))

    def map(self, function: Callable[[T], R]) -> list[R]:
        shards = list(self.map_jobs(partial(_map_over, function), self.blocks))
        return [shards[i % len(shards)][i // len(shards)] for i in range(len(self.blocks))]


def sum_over(function: Callable[[T], R], items: Iterable[T]) -> R:
    return cast(R, reduce(iadd, map(function, items), 0))


def _map_over(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    return [function(item) for item in items]


def batches(items: Sequence[T], limit: int) -> list[list[T]]:
    """The fewest runs of at most `limit` items, of nearly equal lengths."""
    count = -(-len(items) // limit)
    return [list(items[len(items) * i // count : len(items) * (i + 1) // count]) for i in range(count)]


def spread(items: Sequence[T], limit: int) -> list[T]:
    """At most `limit` items, evenly spaced."""
    count = min(limit, len(items))
    return [items[len(items) * i // count] for i in range(count)]


def grouped(items: Iterable[T], key: Callable[[T], R]) -> dict[R, list[T]]:
    groups: dict[R, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def by_size(items: Iterable[tuple[R, T]], max_bytes: int = 1 << 20) -> Iterator[list[tuple[R, T]]]:
    """Keyed arrays, some at a time. Taking each through all steps in turn would evict code from the CPU's cache."""
    group, size = [], 0
    for item in items:
        group.append(item)
        if (size := size + getattr(item[1], "nbytes", 0)) > max_bytes:
            yield group
            group, size = [], 0
    yield group
