"""Cutting a text file between its rows, so that pieces can be parsed side by side; and cells."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa

from service.arrays import Ints
from service.errors import UnreadableError
from service.formats.csv.layout import LONGEST_LINE
from service.runtime.kernels import BYTES, INDEX, INT, kernel

_QUOTE, _LINE_FEED, _RETURN = b'"\n\r'


@dataclass(slots=True)
class Piece:
    text: memoryview
    first_line: int
    # The line on which each row starts, blank lines aside.
    lines: Ints
    n_lines: int


def cut_pieces(blocks: Iterable[bytes], delimiter: str, first_line: int) -> Iterator[Piece]:
    rest = b""
    for block, following in pairwise(chain(blocks, [None])):
        assert block is not None
        text = rest + block + b"\n" * (following is None and block[-1:] != b"\n")
        codes = np.frombuffer(text, np.uint8)
        # Quotes and line ends come before the digits in ASCII.
        lines, end, n_lines = _rows(codes, np.flatnonzero(codes <= _QUOTE), ord(delimiter))
        if end:
            yield Piece(memoryview(text)[:end], first_line, first_line + lines, n_lines)
        rest, first_line = text[end:], first_line + n_lines
        if len(rest) > LONGEST_LINE or (rest and following is None):
            fault = "has a quote that is never closed" if b'"' in rest else "is longer than 32 MB"
            raise UnreadableError("unreadable_file", f"Line {first_line} {fault}.", line=first_line)


@kernel(BYTES, INDEX, INT)
def _rows(text: np.ndarray, marks: Ints, delimiter: int) -> tuple[Ints, int, int]:
    """The lines on which whole rows start, where those rows end, and how many lines they take."""
    lines = np.empty(len(marks), np.int64)
    count = line = start = start_line = 0
    is_quoted, closed_at = False, -2
    for at in marks:
        if text[at] == _QUOTE:
            if is_quoted:
                is_quoted, closed_at = False, at
            else:  # Elsewhere in a cell a quote is plain text, as in 5" nails.
                is_quoted = at == start or text[at - 1] == delimiter or at == closed_at + 1
        elif text[at] == _LINE_FEED or (
            text[at] == _RETURN and at + 1 < len(text) and text[at + 1] != _LINE_FEED
        ):
            line += 1
            if not is_quoted:
                if at > start + (text[start] == _RETURN):
                    lines[count] = start_line
                    count += 1
                start, start_line = at + 1, line
    return lines[:count].copy(), start, start_line


def cut_cells(piece: Piece, delimiter: str, width: int) -> pa.LargeStringArray | None:
    """The cells, row by row, if each row has `width` of them and all are UTF-8.

    Arrow's CSV reader builds an array for each column, and /fit then takes 1.4 times as long.
    """
    n_cells, codes = len(piece.lines) * width, np.frombuffer(piece.text, np.uint8)
    if n_cells > len(codes):
        return None
    text, offsets = _cells(codes, ord(delimiter), width, n_cells)
    if len(offsets) != n_cells + 1:
        return None
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    cells = pa.Array.from_buffers(pa.large_string(), n_cells, buffers)
    try:
        cells.validate(full=bool(codes.max() > 127))
    except pa.ArrowInvalid:
        return None
    return cells


@kernel(BYTES, INT, INT, INT)
def _cells(text: np.ndarray, delimiter: int, width: int, n_cells: int) -> tuple[np.ndarray, Ints]:
    """The cells' text end to end, and where each starts. Quotes are read as in `_rows`."""
    out, offsets = np.empty(len(text), np.uint8), np.zeros(n_cells + 1, np.int64)
    size = cell = row_end = start = 0
    is_quoted, closed_at = False, -2
    for at in range(len(text)):
        c = out[np.uint64(size)] = text[np.uint64(at)]
        if (c > _QUOTE) & (c != delimiter):
            size += 1
        elif c == _QUOTE and is_quoted:
            is_quoted, closed_at = False, at
        elif c == _QUOTE:
            is_quoted = at in (start, closed_at + 1)
            size += at != start
        elif is_quoted or not (c == delimiter) | (c == _LINE_FEED) | (c == _RETURN):
            size += 1
        else:
            if c == delimiter or at > start or cell > row_end:  # Else the line is blank.
                cell += 1
                if cell > n_cells or (c != delimiter) != (cell == row_end + width):
                    return out, offsets[:0]
                offsets[cell], row_end = size, row_end if c == delimiter else cell
            start = at + 1
    return out[:size], offsets[: cell + 1]
