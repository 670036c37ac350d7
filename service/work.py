"""Running one piece of work: on all cores, within its memory, and stopping when told to."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from threadpoolctl import threadpool_limits

from service.errors import StoppedError

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass
class Work:
    """The handle through which a computation and whoever started it hear from each other."""

    deadline: float = float("inf")
    claim_memory: Callable[[int], None] | None = None
    cancelled: bool = False
    progress: float = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            checkpoint()
            yield
        finally:
            _current.reset(token)


_current: ContextVar[Work | None] = ContextVar("work", default=None)
_stage: ContextVar[tuple[float, float]] = ContextVar("stage", default=(0.0, 1.0))
_thread = threading.local()


def checkpoint(done: float = 0.0) -> None:
    """Stop here if the work is no longer wanted, and note the share of this stage that is done."""
    if (work := _current.get()) is None:
        return
    if work.cancelled:
        raise StoppedError("cancelled", "The work was cancelled.")
    if time.monotonic() > work.deadline:
        raise StoppedError(
            "deadline_exceeded",
            "The work passed its time limit. Send `Prefer: respond-async` to run it as a job, "
            "or ask for fewer folds, alphas or terms.",
        )
    if done and not getattr(_thread, "pooled", False):
        start, stop = _stage.get()
        work.progress = max(work.progress, start + done * (stop - start))


@contextmanager
def stage(start: float, stop: float) -> Iterator[None]:
    """Say which part of the enclosing stage's progress the block stands for."""
    outer_start, outer_stop = _stage.get()
    span = outer_stop - outer_start
    token = _stage.set((outer_start + start * span, outer_start + stop * span))
    try:
        yield
        checkpoint(1.0)
    finally:
        _stage.reset(token)


def claim_memory(size: int) -> None:
    """Announce an allocation before making it, so that it can be refused."""
    work = _current.get()
    if work is not None and work.claim_memory is not None:
        work.claim_memory(size)


@cache
def use_one_blas_thread() -> None:
    """Folds and row blocks fill the cores, so threads inside BLAS would only compete with them."""
    threadpool_limits(1, user_api="blas")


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
            yield function(item)
        return
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            checkpoint()
            pending.append(_pool().submit(copy_context().run, function, item))
            if len(pending) > 2 * CORES:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        # The caller's memory claim ends when it returns, so nothing may still be running.
        wait([future for future in pending if not future.cancel()])
