"""One piece of work: its progress, its memory, and stopping it when told to."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from service.errors import RidgelineError, StoppedError

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class Work:
    """The handle through which a computation and whoever started it hear from each other."""

    deadline: float = float("inf")
    # Takes a number of bytes, which is negative to give them back.
    claim_memory: Callable[[int], None] | None = None
    cancelled: bool = False
    progress: float = 0.0
    # Set once the result is being stored, after which it is too late to stop.
    is_storing: bool = False

    def run(self, act: Callable[[], Result]) -> Result:
        token = _current.set(self)
        try:
            checkpoint()
            return act()
        except RidgelineError as error:
            # Its frames would keep the work's arrays until the next collection of garbage.
            error.__traceback__ = error.__context__ = error.__cause__ = None
            raise
        finally:
            _current.reset(token)


_current: ContextVar[Work | None] = ContextVar("work", default=None)
_scope: ContextVar[list[int] | None] = ContextVar("scope", default=None)
_stage: ContextVar[tuple[float, float]] = ContextVar("stage", default=(0.0, 1.0))


def checkpoint(done: float = 0.0) -> None:
    """Stop here if the work is no longer wanted, and note the share of this stage that is done."""
    if (work := _current.get()) is None:
        return
    if work.cancelled:
        raise StoppedError("cancelled", "The work was cancelled.")
    if time.monotonic() > work.deadline:
        raise out_of_time()
    if done:
        start, stop = _stage.get()
        work.progress = max(work.progress, start + done * (stop - start))


def last_checkpoint() -> None:
    """Before the result is stored."""
    if (work := _current.get()) is not None:
        work.is_storing = True
    checkpoint()


def out_of_time() -> StoppedError:
    return StoppedError(
        "deadline_exceeded",
        "The work passed its time limit. Send `Prefer: respond-async` to run it as a job, or ask "
        "for fewer folds, alphas or terms.",
    )


def as_task(function: Callable[[Item], Result], item: Item) -> Result:
    """One of several that run side by side.

    Its progress says nothing, and its claims end with it.
    """
    _stage.set((0.0, 0.0))
    with memory_scope():
        checkpoint()
        return function(item)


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
    """Announce an allocation before making it, so that it can be refused.

    Claims add up, and last until the innermost `memory_scope` ends, or else the request.
    """
    work = _current.get()
    if work is not None and work.claim_memory is not None and size:
        work.claim_memory(size)
        if (claims := _scope.get()) is not None:
            claims.append(size)


class memory_scope:
    """Gives back, at its end, what is claimed in the block. A class, since it is entered often."""

    def __enter__(self) -> None:
        self._claims: list[int] = []
        self._token = _scope.set(self._claims)

    def __exit__(self, *_: object) -> None:
        _scope.reset(self._token)
        if self._claims and (work := _current.get()) and work.claim_memory:
            work.claim_memory(-sum(self._claims))


def scoped_map(function: Callable[[Item], Result], items: Iterator[Item]) -> Iterator[Result]:
    """`map`, giving back what it took to make and to use each item."""
    while True:
        with memory_scope():
            if (item := next(items, None)) is None:
                return
            result = function(item)
            del item
        yield result
