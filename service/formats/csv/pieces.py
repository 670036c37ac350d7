"""Cutting a text file between its rows, so that the pieces can be parsed side by side."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np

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
