"""Showing that work is under way, in a terminal or a notebook, and nowhere else."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_WIDTH = 30


@contextmanager
def progress_bar(wanted: bool) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the share done. It redraws one line, which notebooks show too."""
    is_shown = wanted and (sys.stderr.isatty() or "ipykernel" in sys.modules)

    def show(done: float) -> None:
        if is_shown:
            bar = ("━" * round(_WIDTH * done)).ljust(_WIDTH, "·")
            print(f"\r{bar} {done:4.0%}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if is_shown:
            print("\r" + " " * (_WIDTH + 5), end="\r", file=sys.stderr, flush=True)
