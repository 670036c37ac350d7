"""The array types that annotations use."""

from typing import Any

import numpy as np

# Spelled out, because storage tells them apart at run time, and NDArray's form varies by version.
Floats = np.ndarray[tuple[Any, ...], np.dtype[np.float64]]
Ints = np.ndarray[tuple[Any, ...], np.dtype[np.int64]]
Codes = np.ndarray[tuple[Any, ...], np.dtype[np.int32]]
Mask = np.ndarray[tuple[Any, ...], np.dtype[np.bool_]]
Keys = np.ndarray[tuple[Any, ...], np.dtype[np.uint64]]
