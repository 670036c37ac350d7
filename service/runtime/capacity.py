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
    """One request's place among the fits, and the memory that it holds."""

    capacity: Capacity
    is_fit: bool
    held: int = 0
    is_open: bool = True

    def claim(self, size: int) -> None:
        """Take this many more bytes, or give them back if it is negative."""
        capacity = self.capacity
        with capacity.lock:
            if not self.is_open:
                return
            if size > 0 and self.held + size > capacity.memory:
                raise TooLargeError(
                    "not_enough_memory",
                    f"This needs {(self.held + size) >> 20:,} MB or more, and the service may use "
                    f"{capacity.memory >> 20:,} MB. Use fewer rows or terms, or stream a dataset.",
                )
            if size > 0 and capacity.held + size > capacity.memory:
                raise UnavailableError(
                    "memory_busy",
                    "Other requests hold the memory that this needs. Try again shortly.",
                )
            capacity.held += size
            self.held += size

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self.capacity.lock:
            self.capacity.held -= self.held
            self.capacity.admitted -= self.is_fit
            self.is_open = False
