"""SciPy's BLAS and LAPACK for kernels: in place, on corners of larger matrices, without the GIL.

The routines are bound by symbol name, not by address, so that kernels which call them can be
cached. A row-major lower triangle is what Fortran calls the upper one.
"""

from typing import Any

import numpy as np
from llvmlite import binding
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from service.arrays import Floats
from service.runtime.kernels import shared


def _bind(library: str, name: str, n_arguments: int) -> Any:
    symbol = f"ridgeline_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))
    return types.ExternalFunction(symbol, types.void(*[types.voidptr] * n_arguments))


_dsyrk = _bind("blas", "dsyrk", 10)
_dgemm = _bind("blas", "dgemm", 13)
_dtrsm = _bind("blas", "dtrsm", 11)
_dpotrf = _bind("lapack", "dpotrf", 5)
_dtrtri = _bind("lapack", "dtrtri", 6)

_UPPER, _LEFT, _PLAIN, _TRANSPOSED = (np.uint8(ord(letter)) for letter in "ULNT")


def _on_the_stack(_typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        slot = cgutils.alloca_once_value(builder, arguments[0])
        return builder.bitcast(slot, context.get_value_type(types.voidptr))

    return types.voidptr(value), generate


# Fortran takes every scalar by reference.
_ref = intrinsic(_on_the_stack)


@shared
def add_products(matrix: Floats, count: int, lower: Floats, by_column: bool) -> None:
    """Add matrixᵀ·matrix over its first `count` rows to the lower triangle; or matrix·matrixᵀ over
    its first `count` columns."""
    size, one = _ref(np.int32(len(lower))), _ref(1.0)
    _dsyrk(
        _ref(_UPPER), _ref(_TRANSPOSED if by_column else _PLAIN), size, _ref(np.int32(count)),
        one, matrix.ctypes, _ref(np.int32(matrix.shape[1])), one, lower.ctypes, size,
    )  # fmt: skip


@shared
def mirror(lower: Floats, size: int) -> None:
    """Copy the leading corner's lower triangle to its upper one, in strips that stay in cache."""
    for top in range(0, size, 16):
        for j in range(top, size):
            for i in range(top, min(top + 16, j)):
                lower[i, j] = lower[j, i]


@shared
def add_product(
    left: Floats, right: Floats, transposed: bool, depth: int, out: Floats, first: int, width: int
) -> None:
    """Add left[:, :depth]·right, or ·rightᵀ, to `width` columns of `out` from `first`."""
    if depth and width:
        _dgemm(
            _ref(_TRANSPOSED if transposed else _PLAIN), _ref(_PLAIN),
            _ref(np.int32(width)), _ref(np.int32(len(out))), _ref(np.int32(depth)), _ref(1.0),
            right.ctypes, _ref(np.int32(right.shape[1])),
            left.ctypes, _ref(np.int32(left.shape[1])),
            _ref(1.0), out[0, first:].ctypes, _ref(np.int32(out.shape[1])),
        )  # fmt: skip


@shared
def factorize(lower: Floats, size: int) -> bool:
    """Replace the leading corner by its Cholesky factor; false if it is not positive definite."""
    status = np.zeros(1, np.int32)
    stride = _ref(np.int32(max(1, lower.shape[1])))
    _dpotrf(_ref(_UPPER), _ref(np.int32(size)), lower.ctypes, stride, status.ctypes)
    return bool(status[0] == 0)


@shared
def invert(lower: Floats) -> None:
    status = np.zeros(1, np.int32)
    size = _ref(np.int32(len(lower)))
    _dtrtri(_ref(_UPPER), _ref(_PLAIN), size, lower.ctypes, size, status.ctypes)


@shared
def solve_rows_below(lower: Floats, size: int, count: int) -> None:
    """Multiply each of the `count` rows under the leading factor by that factor's inverse."""
    stride = _ref(np.int32(lower.shape[1]))
    _dtrsm(
        _ref(_LEFT), _ref(_UPPER), _ref(_TRANSPOSED), _ref(_PLAIN),
        _ref(np.int32(size)), _ref(np.int32(count)),
        _ref(1.0), lower.ctypes, stride, lower[size:].ctypes, stride,
    )  # fmt: skip
