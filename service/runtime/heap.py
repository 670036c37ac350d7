"""Keeping what the process holds close to what its requests hold. Only glibc needs telling."""

import ctypes
import gc
import os

_M_ARENA_MAX = -8


def use_one_heap() -> None:
    """Or each thread, and Arrow, keeps what it has freed where the others cannot reuse it.

    Call this before Arrow is imported.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        os.environ["MALLOC_ARENA_MAX"] = "1"  # For the workers that this process starts.
        mallopt(_M_ARENA_MAX, 1)


def return_freed_memory() -> None:
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
