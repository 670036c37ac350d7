"""Bounds on the fits that run and wait, and on the memory that requests hold."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from service.errors import BusyError, TooLargeError, UnavailableError
from service.runtime.heap import return_freed_memory
from service.runtime.threads import give_way

Result = TypeVar("Result")

# Predictions mostly wait for the core threads, so many can be under way at once.
_PREDICTION_THREADS, _LIGHT_THREADS = 64, 8
# Past this a body counts as large.
_SMALL_BODY = 1 << 20
# Handing over to a thread takes as long as hashing this much.
_SOON_HASHED = 1 << 17
# Claims are estimates, and leave out small temporaries and what the allocator wastes.
_MARGIN = 1.25


class Capacity:
    def __init__(self, running_fits: int, waiting_fits: int, memory: int) -> None:
        # Three lanes, so that nothing queues behind work of a larger kind.
        self.fits = ThreadPoolExecutor(running_fits, "ridgeline-fit", give_way)
        self.batches = ThreadPoolExecutor(_PREDICTION_THREADS, "ridgeline-batch", give_way)
        self.light = ThreadPoolExecutor(_LIGHT_THREADS, "ridgeline-light")
        self._hashing = ThreadPoolExecutor(2 * running_fits, "ridgeline-hash", give_way)
        self.slots, self.places, self.memory = running_fits, running_fits + waiting_fits, memory
        self.admitted = self.held = 0
        # What requests have given back since it was last returned to the system.
        self.freed = 0
        # The bytes of each large body, oldest first.
        self.bodies: dict[Ticket, int] = {}
        self.lock = threading.Lock()

    def beside(self, work: Callable[[], Result], n_bytes: int) -> Callable[[], Result]:
        """Start a pass over a body, and give a way to its result. A small one needs no thread."""
        return self._hashing.submit(work).result if n_bytes > _SOON_HASHED else cache(work)

    def check_place(self) -> None:
        if self.admitted >= self.places:
            raise BusyError(
                "too_many_fits", "Too many fits are running and waiting. Try again shortly."
            )

    def take_place(self) -> None:
        with self.lock:
            self.check_place()
            self.admitted += 1

    def leave_place(self) -> None:
        with self.lock:
            self.admitted -= 1

    def check_size(self, size: int) -> None:
        if size > self.memory:
            raise TooLargeError(
                "not_enough_memory",
                f"This needs {size >> 20:,} MB or more, and the service may use "
                f"{self.memory >> 20:,} MB. Use fewer rows or terms, or stream a dataset.",
            )

    def forget(self, ticket: "Ticket") -> None:
        with self.lock:
            self.bodies.pop(ticket, None)
            self.freed += ticket.peak
            if self.freed < self.memory / 16:
                return
            self.freed = 0
        with suppress(RuntimeError):  # The service is stopping.
            self.light.submit(return_freed_memory)

    def stop(self) -> None:
        for threads in (self.fits, self.batches, self.light, self._hashing):
            threads.shutdown(wait=False, cancel_futures=True)


@dataclass(eq=False, slots=True)
class Ticket:
    """The memory that one request holds. `close` gives it back."""

    capacity: Capacity
    held: int = 0
    peak: int = 0
    body: int = 0

    def claim(self, size: int, must: bool = False) -> None:
        """Take this many more bytes, or give them back if it is negative.

        `must` only counts them.
        """
        capacity, size = self.capacity, int(size * _MARGIN)
        with capacity.lock:
            if size > 0 and not must:
                capacity.check_size(self.held + size)
                if capacity.held + size > capacity.memory:
                    raise _busy()
            size = max(size, -self.held)
            capacity.held += size
            self.held += size
            self.peak = max(self.peak, self.held)

    def claim_body(self, size: int) -> None:
        """Large bodies leave half the memory for work, or none of them could ever be served."""
        self.body += size
        if self.body > _SMALL_BODY:
            with self.capacity.lock:
                bodies = self.capacity.bodies
                bodies[self] = self.body
                if (
                    sum(bodies.values()) > self.capacity.memory / 2
                    and next(iter(bodies)) is not self
                ):
                    raise _busy()
        self.claim(size)

    def close(self) -> None:
        if self.peak:
            self.claim(-self.held)
            self.capacity.forget(self)
            self.peak = self.body = 0


def _busy() -> UnavailableError:
    return UnavailableError(
        "memory_busy", "Other requests hold the memory that this needs. Try again shortly."
    )
