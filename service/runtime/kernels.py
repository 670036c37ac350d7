"""How Numba kernels are compiled, and the argument types that they declare."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba import types

from service.runtime.kernel_cache import LOCATORS

numba.config.CACHE_LOCATOR_CLASSES = LOCATORS

Function = TypeVar("Function", bound=Callable[..., Any])

FLOAT, INT, BOOL = types.float64, types.int64, types.boolean
# Inputs are read-only, so that one compiled version also serves arrays that Arrow owns.
VECTOR = types.Array(FLOAT, 1, "C", readonly=True)
MATRIX = types.Array(FLOAT, 2, "C", readonly=True)
INDEX = types.Array(INT, 1, "C", readonly=True)
INDEXES = types.Array(INT, 2, "C", readonly=True)
CODES = types.Array(types.int32, 2, "C", readonly=True)
BYTES = types.Array(types.uint8, 1, "C", readonly=True)
OUT_VECTOR = types.Array(FLOAT, 1, "C")
OUT_INDEX = types.Array(INT, 1, "C")
OUT_MATRIX = types.Array(FLOAT, 2, "C")

# Sums may be reordered and fused, which lets them vectorize. NaN keeps its meaning.
_VECTORIZE = {"reassoc", "contract", "nsz"}


def kernel(
    *arguments: Any,
    reorder: bool = False,
    fuse: bool = False,
    lean: bool = False,
    brief: bool = False,
    inline: bool = False,
) -> Callable[[Function], Function]:
    """Compile for these argument types at import, or on first use by a kernel if none are given.

    `fuse` joins products to sums but keeps their order. A `brief` kernel keeps the GIL, because
    winning it back would take longer than the work. An `inline` one is written into its callers.

    A `lean` kernel may not allocate. In return it does not count references to its arrays, which
    takes longer than the arithmetic when they are short. That needs Numba's private `_nrt`; without
    it, leave-one-out lasso by /cv on 442 × 10 takes 1.25 times as long.
    """
    compile_it = numba.njit(
        [arguments] if arguments else None,
        nogil=not brief,
        cache=True,
        error_model="numpy",
        fastmath=_VECTORIZE if reorder else {"contract"} if fuse else False,
        no_cpython_wrapper=not arguments,
        no_cfunc_wrapper=True,
        forceinline=inline,
        _nrt=not lean,
    )
    return cast("Callable[[Function], Function]", compile_it)


def shared(function: Function) -> Function:
    """Let kernels call a plain Python function, which NumPy code can go on calling."""
    return cast("Function", numba.extending.register_jitable(function))
