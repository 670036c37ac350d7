"""One way of timing, for us and for the peers in their own environments."""

import time


def best_time(work):
    """The fastest of the runs that fit in a second, and of three unless they take three."""
    times = []
    while sum(times) < (3 if len(times) < 3 else 1):
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result
