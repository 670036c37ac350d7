"""Spreading work over the cores."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from functools import cache
from itertools import chain, islice
from typing import TypeVar

import pyarrow as pa
from threadpoolctl import threadpool_limits

from service.runtime.container import usable_cores
from service.runtime.work import as_task, checkpoint, memory_scope

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = usable_cores()
# How far `parallel_map` works ahead of its caller.
IN_FLIGHT = 2 * CORES

_thread = threading.local()


@cache
def limit_library_threads() -> None:
    """Folds and row blocks fill the cores, so threads inside BLAS would only compete with them."""
    threadpool_limits(1, user_api="blas")
    pa.set_cpu_count(CORES)


def mark_as_worker() -> None:
    """Make this thread run its parallel work inline, because its siblings fill the other cores."""
    _thread.pooled = True


def give_way() -> None:
    """Let the threads that answer predictions have a core before this one."""
    if sys.platform == "linux":  # Elsewhere a priority belongs to the whole process.
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 10)


def _start_worker() -> None:
    mark_as_worker()
    give_way()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CORES, "ridgeline-core", _start_worker)


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], worthwhile: bool = True
) -> Iterator[Result]:
    """Yield results in order, with few in flight so that memory stays bounded."""
    if not worthwhile or getattr(_thread, "pooled", False):
        for item in items:
            checkpoint()
            with memory_scope():
                result = function(item)
            yield result
        return
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            checkpoint()
            pending.append(_pool().submit(copy_context().run, as_task, function, item))
            if len(pending) > IN_FLIGHT:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        # The caller's memory claim ends when it returns, so nothing may still be running.
        wait([future for future in pending if not future.cancel()])


def map_if_several(function: Callable[[Item], Result], items: Iterator[Item]) -> Iterator[Result]:
    """`parallel_map` for items that are not counted beforehand. A lone one needs no thread."""
    first = deque(islice(items, 2))
    if len(first) == 1:
        with memory_scope():
            return iter([function(first.pop())])
    # Popped, so that the first items are let go once they are done.
    return parallel_map(function, chain((first.popleft() for _ in range(len(first))), items))
