"""Bounds on the fits that run and wait, and on the memory that requests hold."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

from service.errors import BusyError, TooLargeError, UnavailableError
from service.runtime.threads import give_way


class Capacity:
    def __init__(self, running_fits: int, waiting_fits: int, memory: int) -> None:
        self.fits = ThreadPoolExecutor(running_fits, "ridgeline-fit", give_way)
        self.slots, self.places, self.memory = running_fits, running_fits + waiting_fits, memory
        self.admitted = self.held = 0
        self.lock = threading.Lock()

    def ticket(self, is_fit: bool) -> "Ticket":
        """Predictions count against memory alone, so that they never wait behind fits."""
        with self.lock:
            if is_fit and self.admitted >= self.places:
                raise BusyError(
                    "too_many_fits", "Too many fits are running and waiting. Try again shortly."
                )
            self.admitted += is_fit
        return Ticket(self, is_fit)


@dataclass
class Ticket:
    """One request's share: its body, and the largest working set that it has announced."""

    capacity: Capacity
    is_fit: bool
    body: int = 0
    working: int = 0

    def hold_body(self, size: int) -> None:
        if size > self.body:
            self._grow(size, self.working)

    def claim(self, size: int) -> None:
        if size > self.working:
            self._grow(self.body, size)

    def _grow(self, body: int, working: int) -> None:
        capacity = self.capacity
        if body + working > capacity.memory:
            raise TooLargeError(
                "not_enough_memory",
                f"This needs about {(body + working) >> 20:,} MB, and the service may use "
                f"{capacity.memory >> 20:,} MB. Use fewer rows or terms, or stream a dataset.",
            )
        with capacity.lock:
            body, working = max(body, self.body), max(working, self.working)
            more = body + working - self.body - self.working
            if capacity.held + more > capacity.memory:
                raise UnavailableError(
                    "memory_busy",
                    "Other requests hold the memory that this needs. Try again shortly.",
                )
            capacity.held += more
            self.body, self.working = body, working

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self.capacity.lock:
            self.capacity.held -= self.body + self.working
            self.capacity.admitted -= self.is_fit
