"""One piece of work: its progress, its memory, and stopping it when told to."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from service.errors import StoppedError

Result = TypeVar("Result")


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
    if done:
        start, stop = _stage.get()
        work.progress = max(work.progress, start + done * (stop - start))


def without_progress(function: Callable[..., Result], *arguments: object) -> Result:
    """For one of several tasks that run side by side, whose own progress says nothing."""
    _stage.set((0.0, 0.0))
    return function(*arguments)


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
