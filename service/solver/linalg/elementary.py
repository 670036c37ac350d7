"""exp and log1p to within an ulp or two, in plain arithmetic.

Unlike libm's, loops over them vectorize.
"""

from math import factorial

import numpy as np

from service.runtime.kernels import kernel

# Adding this leaves a number's nearest integer in its lowest bits.
_ROUNDER = 1.5 * 2.0**52
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_ROOT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))
# ln 2 in two parts, of which the first has so few digits that its multiples are exact.
_LN2, _LN2_LOW = 0.693145751953125, 1.42860682030941723212e-6
_EXP_SERIES = tuple(1 / factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(21, 0, -2))


@kernel(fuse=True, lean=True)
def exp(x: float) -> float:
    """Held within e^±700."""
    x = -700.0 if x < -700 else 700.0 if x > 700 else x
    rounded = x * (1 / (_LN2 + _LN2_LOW)) + _ROUNDER
    doublings = rounded - _ROUNDER
    rest, total = (x - doublings * _LN2) - doublings * _LN2_LOW, 0.0
    for at in range(len(_EXP_SERIES)):
        total = total * rest + _EXP_SERIES[at]
    power = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    return total * power


@kernel(fuse=True, lean=True)
def log1p(x: float, inverse: float) -> float:
    """For x of 0 or more, given 1 / (1 + x)."""
    whole = 1 + x
    bits = np.float64(whole).view(np.int64)
    doublings = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (doublings << 52)).view(np.float64)
    ratio, total = (mantissa - 1) / (mantissa + 1), 0.0
    for at in range(len(_ATANH_SERIES)):
        total = total * (ratio * ratio) + _ATANH_SERIES[at]
    count = np.int64(doublings + _ROUNDER_BITS).view(np.float64) - _ROUNDER
    lost = (x - (whole - 1)) * inverse
    return count * (_LN2 + _LN2_LOW) + (total * ratio + lost)
