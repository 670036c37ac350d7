"""One piece of a delimited file as a table.

A piece that is all rows of data is cut in one pass. One that may hold anything else goes through
Python, row by row.
"""

import io
from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.arrays import Ints
from service.columns import numerals
from service.columns.cells import matches
from service.columns.numerals import Numerals, Shapes
from service.columns.plain_columns import plain_columns
from service.errors import InvalidError, UnreadableError
from service.formats.block import NOTE_MARK, Block, Line, data_rows
from service.formats.csv.layout import Layout, split_rows
from service.formats.csv.pieces import Piece, cut_cells
from service.formats.header import named_columns, unnamed_column
from service.formats.hints import Hints
from service.runtime.caching import cached_property
from service.runtime.work import claim_memory
from service.table import Table

# What parsing takes for each byte and each cell: the quick way, and further by Python.
_QUICK_BYTES, _PYTHON_BYTES = (4, 50), (8, 100)


@dataclass(slots=True)
class Parsed:
    table: Table
    # The line of each row, of each note, and of the empty rows that follow the last row.
    lines: Ints
    notes: list[int]
    trailing: list[int]
    n_empty: int = 0


class Parser:
    def __init__(self, layout: Layout, hints: Hints, texts: Collection[str]) -> None:
        """The columns in `texts` stay text. Each piece judges the others for itself."""
        self._layout, self._hints = layout, hints
        try:
            self._named = named_columns(layout.names)
            "".join(layout.names).encode()
        except InvalidError as error:
            error.line = layout.header_line
            raise
        except UnicodeError:
            raise _wrong_encoding(layout.header_line) from None
        self._block = Block(layout.names, layout.sample)
        # In a file of one column, an empty line is a row with a gap.
        self._is_single = len(layout.names) == 1
        self._wanted = np.zeros(len(layout.names), dtype=bool)
        self._wanted[list(self._named)] = [
            name not in texts and not hints.wants_text(name) for name in self._named.values()
        ]

    def parse(self, piece: Piece) -> Parsed:
        width = len(self._wanted)
        sizes = len(piece.text), min(len(piece.text), piece.n_lines * width)
        claim_memory(int(np.dot(sizes, _QUICK_BYTES)))
        if (cells := self._quick_cells(piece)) is not None:
            scanned = Numerals(pc.ascii_trim_whitespace(cells) if self._has_spaces else cells)
            if not self._may_hold_notes(cells, scanned.shapes.reshape(-1, width)):
                return Parsed(self._table(cells, scanned), piece.lines, [], [])
        claim_memory(int(np.dot(sizes, _PYTHON_BYTES)) + 200 * piece.n_lines)
        rows, parsed = self._by_python(piece)
        cells = pa.array(list(chain.from_iterable(rows)), pa.large_string())
        return Parsed(self._table(cells, Numerals(pc.ascii_trim_whitespace(cells))), *parsed)

    @cached_property
    def _has_spaces(self) -> bool:
        text, delimiter = self._layout.sample_text, self._layout.delimiter
        return f"{delimiter} " in text or f" {delimiter}" in text

    def _quick_cells(self, piece: Piece) -> pa.LargeStringArray | None:
        """That way takes a quote after a space for text, and passes over blank lines."""
        layout, has_blank_lines = self._layout, len(piece.lines) < piece.n_lines
        if f'{layout.delimiter} "' in layout.sample_text or (self._is_single and has_blank_lines):
            return None
        return cut_cells(piece, layout.delimiter, len(layout.names))

    def _may_hold_notes(self, cells: pa.LargeStringArray, shapes: Shapes) -> bool:
        """True of every piece in which `Block` could find more than rows of data."""
        lead, width = self._block.lead, shapes.shape[1]
        if not shapes[shapes[:, lead] == 0].any(axis=1).all():
            return True
        if not len(rows := np.flatnonzero(shapes[:, lead] == numerals.WORD)):
            return False
        name, words = self._layout.names[lead].strip(), cells.take(rows * width + lead)
        is_alone = np.count_nonzero(shapes[rows], axis=1) == 1
        return bool(
            pc.any(pc.ends_with(words, name)).as_py()
            or matches(words.unique(), NOTE_MARK).any()
            or (not self._is_single and matches(words.filter(is_alone), r"\s").any())
        )

    def _by_python(
        self, piece: Piece
    ) -> tuple[list[list[str]], tuple[Ints, list[int], list[int], int]]:
        layout, width = self._layout, len(self._layout.names)
        try:
            text = str(piece.text, "utf-8")
        except UnicodeDecodeError as error:
            before = bytes(piece.text[: error.start]) + b" "
            raise _wrong_encoding(piece.first_line + len(before.splitlines()) - 1) from None
        rows, lines = split_rows(io.StringIO(text, newline=""), layout.delimiter, piece.first_line)
        kinds = list(self._block.classify(rows))
        if Line.RAGGED in kinds:
            at = kinds.index(Line.RAGGED)
            raise InvalidError(
                "ragged_row",
                f"Line {lines[at]} has {len(rows[at])} fields where the header has {width}. Give "
                "every row every field, and quote cells that hold the delimiter. A note should "
                "start with #.",
                line=lines[at],
            )
        for row, kind, line in zip(rows, kinds, lines, strict=False):
            if kind is Line.NOTE and any("\n" in cell or "\r" in cell for cell in row[1:]):
                fault = f"The note on line {line} opens a quote, which runs on over other lines."
                raise UnreadableError("unreadable_file", f"{fault} Remove the quote.", line=line)
        if self._is_single and "\r\r\n" in layout.sample_text:  # Line ends doubled on Windows.
            kinds = [kind if row else Line.BLANK for row, kind in zip(rows, kinds, strict=True)]
        if self._is_single:  # "" is how pandas writes a gap, which counts even in the last row.
            kinds = [
                Line.DATA if row == [""] else kind for row, kind in zip(rows, kinds, strict=True)
            ]
        kept, trailing = data_rows(kinds, self._hints.empty_rows or self._is_single)
        notes = [line for line, kind in zip(lines, kinds, strict=False) if kind is Line.NOTE]
        n_empty = 0 if self._is_single else sum(kinds[at] is Line.EMPTY for at in kept)
        filled = [rows[at] if len(rows[at]) == width else [""] * width for at in kept]
        return filled, (
            np.array([lines[at] for at in kept], np.int64),
            notes,
            [lines[at] for at in trailing],
            n_empty,
        )

    def _table(self, cells: pa.LargeStringArray, scanned: Numerals) -> Table:
        """`cells` run row by row, and `scanned` has them trimmed."""
        named, names, width = self._named, self._layout.names, len(self._wanted)
        for at in range(min(named, default=0), width) if len(named) < width else ():
            if not names[at].strip() and scanned.shapes[at::width].any():
                raise unnamed_column(at, self._layout.header_line)
        by_position = [named.get(at, "") for at in range(width)]
        plain, matrix, spelling = plain_columns(by_position, scanned, self._wanted)
        numbers = list(compress(by_position, plain.tolist()))

        def column(at: int) -> pa.ChunkedArray:
            return pa.chunked_array([cells.take(np.arange(at, len(cells), width))])

        others = {named[at]: column(at) for at in np.flatnonzero(~plain).tolist() if at in named}
        positions = dict(zip(numbers, range(len(numbers)), strict=True))
        table = Table(list(named.values()), matrix, positions, others, spelling)
        if self._hints.keep:
            table.kept = {name: column(at) for at, name in named.items() if self._hints.keeps(name)}
        return table


def _wrong_encoding(line: int) -> UnreadableError:
    return UnreadableError(
        "unreadable_file",
        f"Line {line} is in another encoding. Save the file as UTF-8, or declare its `charset` in "
        "the Content-Type.",
        line=line,
    )
