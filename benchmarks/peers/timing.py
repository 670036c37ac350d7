"""One way of timing, for us and for the peers in their own environments."""

import time


def best_time(work):
    """The fastest of up to 200 runs within a second, and of two unless one takes three seconds."""
    times = []
    while not times or (len(times) < 200 and sum(times) < 1) or (len(times) < 2 and times[0] < 3):
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result
