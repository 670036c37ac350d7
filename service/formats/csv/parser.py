"""One piece of a delimited file as a table.

Arrow parses a piece that is all rows of data. One that may hold anything else goes through Python,
row by row.
"""

import io
from collections.abc import Collection
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from service.arrays import Ints
from service.columns import numerals
from service.columns.cells import matches
from service.columns.numerals import Numerals, Shapes
from service.columns.plain_columns import plain_columns
from service.errors import InvalidError, UnreadableError
from service.formats.block import NOTE_MARK, Block, Line, data_rows
from service.formats.csv.layout import Layout, split_rows
from service.formats.csv.pieces import Piece
from service.formats.header import named_columns, unnamed_column
from service.formats.hints import Hints
from service.runtime.caching import cached_property
from service.runtime.work import claim_memory
from service.table import Table

# What parsing takes for each byte and each cell: by Arrow, and further by Python.
_ARROW_BYTES, _PYTHON_BYTES = (5, 50), (8, 100)
_BYTES_A_COLUMN = 2_000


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
        sizes = len(piece.text), min(len(piece.text), piece.n_lines * len(self._wanted))
        claim_memory(int(np.dot(sizes, _ARROW_BYTES)) + _BYTES_A_COLUMN * len(self._wanted))
        if columns := self._by_arrow(piece):
            scanned = _end_to_end(columns, self._has_spaces)
            if not self._may_hold_notes(
                columns[self._block.lead], scanned.shapes.reshape(len(columns), -1)
            ):
                return Parsed(self._table(columns, scanned), piece.lines, [], [])
        claim_memory(int(np.dot(sizes, _PYTHON_BYTES)) + 200 * piece.n_lines)
        rows, parsed = self._by_python(piece)
        by_column = list(zip(*rows, strict=True)) or [()] * len(self._wanted)
        columns = [pa.array(column, pa.large_string()) for column in by_column]
        return Parsed(self._table(columns, _end_to_end(columns, True)), *parsed)

    @cached_property
    def _has_spaces(self) -> bool:
        text, delimiter = self._layout.sample_text, self._layout.delimiter
        return f"{delimiter} " in text or f" {delimiter}" in text

    def _by_arrow(self, piece: Piece) -> list[pa.LargeStringArray] | None:
        layout = self._layout
        # Arrow takes a quote after a space for text, and cannot tell where blank lines were.
        is_regular = len(piece.lines) == piece.n_lines
        if f'{layout.delimiter} "' in layout.sample_text or (self._is_single and not is_regular):
            return None
        is_ascii = bool(np.frombuffer(piece.text, np.uint8).max() < 128)
        options = (
            csv.ReadOptions(
                autogenerate_column_names=True, use_threads=False, block_size=len(piece.text) + 1
            ),
            csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=not is_regular),
            csv.ConvertOptions(default_column_type=pa.large_string(), check_utf8=not is_ascii),
        )
        try:
            (batch,) = (
                csv.read_csv(pa.BufferReader(piece.text), *options).combine_chunks().to_batches()
            )
        except pa.ArrowInvalid:
            return None
        return batch.columns if batch.shape == (len(piece.lines), len(layout.names)) else None

    def _may_hold_notes(self, lead: pa.LargeStringArray, shapes: Shapes) -> bool:
        """True of every piece in which `Block` could find more than rows of data."""
        n_filled = np.count_nonzero(shapes, axis=0)
        if not n_filled.all():
            return True
        if not (words := shapes[self._block.lead] == numerals.WORD).any():
            return False
        name = self._layout.names[self._block.lead].strip()
        is_alone = n_filled[words] == 1
        words = lead.filter(words)
        return bool(
            pc.any(pc.equal(words, name)).as_py()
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

    def _table(self, columns: list[pa.LargeStringArray], scanned: Numerals) -> Table:
        named, names, shapes = (
            self._named,
            self._layout.names,
            scanned.shapes.reshape(len(columns), -1),
        )
        for at in range(min(named, default=0), len(names)) if len(named) < len(names) else ():
            if not names[at].strip() and shapes[at].any():
                raise unnamed_column(at, self._layout.header_line)
        by_position = [named.get(at, "") for at in range(len(names))]
        plain, matrix, spelling = plain_columns(by_position, scanned, self._wanted)
        numbers = list(compress(by_position, plain.tolist()))
        others = {
            named[at]: pa.chunked_array([columns[at]])
            for at in np.flatnonzero(~plain).tolist()
            if at in named
        }
        kept = (
            {
                name: pa.chunked_array([columns[at]])
                for at, name in named.items()
                if self._hints.keeps(name)
            }
            if self._hints.keep
            else {}
        )
        positions = dict(zip(numbers, range(len(numbers)), strict=True))
        return Table(list(named.values()), matrix, positions, others, spelling, kept=kept)


def _end_to_end(columns: list[pa.LargeStringArray], trim: bool) -> Numerals:
    """All cells as one array, so that a wide piece costs no more calls than a narrow one."""
    cells = pa.concat_arrays(columns)
    return Numerals(pc.ascii_trim_whitespace(cells) if trim else cells)


def _wrong_encoding(line: int) -> UnreadableError:
    return UnreadableError(
        "unreadable_file",
        f"Line {line} is in another encoding. Save the file as UTF-8, or declare its `charset` in "
        "the Content-Type.",
        line=line,
    )
