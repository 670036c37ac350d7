"""Double-double arithmetic: a number is the unevaluated sum of two floats, about 32 digits.

Only float64 addition and multiplication are used, so results are the same on every platform.
The functions take floats in kernels and arrays in NumPy code. The sum is Knuth's two-sum, and the
product splits its factors as in Dekker (1971).
"""

from typing import TypeVar

from service.arrays import Floats
from service.runtime.kernels import shared

Real = TypeVar("Real", float, Floats)

_SPLITTER = 2.0**27 + 1


@shared
def two_sum(a: Real, b: Real) -> tuple[Real, Real]:
    """The rounded sum and its rounding error."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@shared
def _halves(a: Real) -> tuple[Real, Real]:
    spread = _SPLITTER * a
    high = spread - (spread - a)
    return high, a - high


@shared
def add(a: Real, a_low: Real, b: Real, b_low: Real) -> tuple[Real, Real]:
    total, error = two_sum(a, b)
    return two_sum(total, error + (a_low + b_low))


@shared
def multiply(a: Real, a_low: Real, b: Real, b_low: Real) -> tuple[Real, Real]:
    product = a * b
    a1, a2 = _halves(a)
    b1, b2 = _halves(b)
    error = ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2
    return two_sum(product, error + (a * b_low + a_low * b))
