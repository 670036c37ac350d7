"""Keeping what the process holds close to what its requests hold. Only glibc needs telling."""

import ctypes
import gc
import os

_M_ARENA_MAX = -8
_TIGHT = 2 << 30


def fit_heaps_to(limit: int) -> None:
    """Each thread, and Arrow, keeps some freed memory for itself. That is up to 1.5 times as fast
    on wide CSV, but too wasteful under a tight limit. Call this before Arrow is imported."""
    if limit < _TIGHT and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        os.environ["MALLOC_ARENA_MAX"] = "1"  # For the workers that this process starts.
        mallopt(_M_ARENA_MAX, 1)


def return_freed_memory() -> None:
    import pyarrow as pa  # Late, for `fit_heaps_to`.

    gc.collect(1)  # A full collection would hold up predictions.
    pa.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
