"""Threads, for matrix work that is too short for a job, while the cores of a step's other jobs are idle."""

import os
from collections.abc import Callable, Iterable

from tdsv.core.workload import R, T

THREADS = "TDSV_THREADS"  # an environment variable, which a step sets for itself and its jobs on this machine


def in_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    if (threads := int(os.environ.get(THREADS, 1))) <= 1:
        return list(map(function, items))
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))
