"""Large JSON matrices, read without holding the interpreter.

Kernels only find where numbers are, and Arrow converts them. Whatever is not plainly JSON is left
to the JSON library, which alone decides on refusals. With that library only, /fit on a 53 MB matrix
takes 2.1 times as long.
"""

import re

import numpy as np
import pyarrow as pa

from service.arrays import Floats
from service.runtime.kernels import BYTES, INT, kernel

_KEY = re.compile(rb'"X"\s{0,99}:\s{0,99}(?=\[)')
_OPEN, _CLOSE, _COMMA, _SPACE, _PLUS, _NINE, _E, _BIG_E, _N, _U, _L = b"[], +9eEnul"
_MINUS, _POINT, _ZERO = b"-.0"
_IS_SPACE = np.isin(np.arange(256), list(b" \t\r\n"))
_IN_NUMBER = np.isin(np.arange(256), list(b"0123456789+-.eE"))
_NULL_TEXT, _NAN_TEXT = (np.frombuffer(word, np.uint8).copy() for word in (b"null", b"nan"))


def find_matrix(body: bytes) -> tuple[int, int] | None:
    """Where the value of the first key `X` starts and stops, if it can only be a matrix."""
    if (first := body.find(b"X")) < 1:  # One byte is sought far faster than three.
        return None
    key = _KEY.match(body, max(0, body.find(b'"X"', first - 1)))
    if key is None:
        return None
    stop = body.rfind(
        b"]", key.end(), key.end() + _matrix_length(np.frombuffer(body, np.uint8, offset=key.end()))
    )
    is_whole = stop > 0 and re.compile(rb'\s*(?:,\s*"|\})').match(body, stop + 1)
    return (key.end(), stop + 1) if is_whole else None


def quick_rows(piece: bytes, width: int) -> Floats | None:
    """`piece` is a JSON list of rows. None unless each is `width` finite numbers or nulls."""
    text, offsets = _numbers(np.frombuffer(piece, np.uint8), width)
    if len(offsets) < 2:
        return None
    cells = pa.Array.from_buffers(
        pa.string(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    )
    try:
        numbers: Floats = cells.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    return None if np.isinf(numbers).any() else numbers.reshape(-1, width)


@kernel(lean=True)
def _fits_matrix(text: np.ndarray) -> bool:
    """Whether these could all be characters of a matrix. With no branch, this vectorizes."""
    fits = True
    for at in range(len(text)):
        c = text[at]
        punctuation = (c <= _SPACE) | (c == _OPEN) | (c == _CLOSE) | ((c >= _PLUS) & (c <= _NINE))
        fits &= punctuation | (c == _E) | (c == _BIG_E) | (c == _N) | (c == _U) | (c == _L)
    return fits


@kernel(BYTES)
def _matrix_length(text: np.ndarray) -> int:
    length = 0
    for step in (4096, 1):
        while length < len(text) and _fits_matrix(text[length : length + step]):
            length += step
    return min(length, len(text))


@kernel(lean=True)
def _starts_number(piece: np.ndarray, at: int) -> bool:
    """Arrow would also take +1, .5, 01 and 1., which are not JSON."""
    first = end = at + (piece[at] == _MINUS)
    while end < len(piece) and _ZERO <= piece[end] <= _NINE:
        end += 1
    if end == first or end + 1 >= len(piece) or (piece[first] == _ZERO and end > first + 1):
        return False
    return bool(piece[end] != _POINT or _ZERO <= piece[end + 1] <= _NINE)


@kernel(lean=True)
def copy_number(piece: np.ndarray, at: int, out: np.ndarray, size: int) -> int:
    """Append the number that starts here, if one does, and say where it ends."""
    if _starts_number(piece, at):
        while at < len(piece) and _IN_NUMBER[piece[np.uint64(at)]]:
            out[np.uint64(size)] = piece[np.uint64(at)]
            at, size = at + 1, size + 1
    return at


@kernel(BYTES, INT)
def _numbers(piece: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The numbers' characters end to end and where each starts; no offsets if anything is amiss."""
    text, offsets = np.empty(len(piece), np.uint8), np.zeros(len(piece) // 2 + 2, np.int32)
    at = size = count = depth = in_row = 0
    expects_value = True
    while at < len(piece):
        character = piece[at]
        if _IS_SPACE[character]:
            at += 1
        elif character == _OPEN and expects_value and depth < 2:
            at, depth, in_row = at + 1, depth + 1, 0
        elif character == _COMMA and not expects_value and depth > 0:
            at, expects_value = at + 1, True
        elif character == _CLOSE and not expects_value and depth > 0 and in_row == width:
            at, depth = at + 1, depth - 1
        elif expects_value and depth == 2:
            if character == _N and np.array_equal(piece[at : at + 4], _NULL_TEXT):
                text[size : size + 3] = _NAN_TEXT
                at, size = at + 4, size + 3
            else:
                end = copy_number(piece, at, text, size)
                at, size = end, size + end - at
            if size == offsets[count]:
                break
            count, in_row, expects_value = count + 1, in_row + 1, False
            offsets[count] = size
        else:
            break
    return text, offsets[: count + 1 if at == len(piece) and depth == 0 else 0]
