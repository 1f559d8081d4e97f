"""Work spread over threads, within the cores that a job was given. Kernels release the GIL."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_allowed: ContextVar[int | None] = ContextVar("threads", default=None)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def at_most_threads(count: int) -> Iterator[None]:
    token = _allowed.set(count)
    try:
        yield
    finally:
        _allowed.reset(token)


def map_in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int | None = None
) -> Iterator[Result]:
    """In order, by default with a thread for each core. Work inside them takes no more."""
    if len(items) < 2:
        yield from map(function, items)
        return
    count = threads or _allowed.get() or usable_cores()
    with ThreadPoolExecutor(count, initializer=_allowed.set, initargs=(1,)) as pool:
        yield from pool.map(function, items)
