"""Keeping what the process holds close to what its requests hold. Only glibc needs telling."""

import ctypes
import gc
import mmap
import os
import sys
from io import BytesIO

_M_ARENA_MAX = -8
_TIGHT = 2 << 30

HUGE_PAGE = 2 << 20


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


def with_room(buffer: BytesIO, size: int) -> BytesIO:
    """The same bytes, in a buffer that can grow to `size` in huge pages.

    Pages take memory only once they are written. Faulting in small ones is a quarter of the time
    of a large prediction.
    """
    roomy = BytesIO(bytes(size))
    if sys.platform == "linux":
        with roomy.getbuffer() as view:
            start = ctypes.addressof(ctypes.c_char.from_buffer(view))
        skipped = -start % mmap.PAGESIZE
        where = ctypes.c_void_p(start + skipped), ctypes.c_size_t(size - skipped)
        ctypes.CDLL(None).madvise(*where, mmap.MADV_HUGEPAGE)
    roomy.write(buffer.getvalue())
    return roomy
