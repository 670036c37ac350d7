"""A delimited file as tables, one for each piece."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import pyarrow as pa

from service.errors import InvalidError, UnreadableError
from service.formats.block import count_unnamed
from service.formats.csv.layout import LONGEST_LINE, Layout
from service.formats.csv.parser import Parsed, Parser
from service.formats.csv.pieces import Piece, cut_pieces
from service.formats.csv.text import Opener, Text
from service.formats.hints import Hints
from service.origin import Origin
from service.runtime.threads import IN_FLIGHT, map_if_several
from service.runtime.work import claim_memory
from service.table import Table

Result = TypeVar("Result")

_PIECE_BYTES, _BYTES_A_COLUMN = 1 << 20, 1 << 10


class CsvFile:
    def __init__(self, open_file: Opener, hints: Hints) -> None:
        self._hints = hints
        with _decoding():
            self._text = Text.of(open_file, hints.charset)
            self._layout = Layout.of(self._text, hints)

    def read(self, consume: Callable[[Iterator[Table]], Result]) -> Result:
        """Give `consume` tables that agree on which columns are numbers, twice if at first not."""
        texts: set[str] = set()

        def agreeing() -> Iterator[Table]:
            first, marks = None, dict[str, str]()
            for table in self.batches():
                first = first or table
                clash = {
                    name
                    for name, mark in table.spelling.marks.items()
                    if marks.setdefault(name, mark) != mark
                }
                texts.update(clash, first.others.keys() ^ table.others.keys())
                if not texts:
                    yield table
            texts.update(first.others if first and texts else ())

        result = consume(agreeing())
        if not texts:
            return result
        del result
        return consume(self.batches(texts))

    def batches(self, texts: Collection[str] = ()) -> Iterator[Table]:
        """At least one. The columns in `texts` stay text; each batch judges the others itself."""
        layout = self._layout
        parser = Parser(layout, self._hints, texts)
        # Each piece costs a little for each column, so it needs enough rows to be worth that.
        size = max(_PIECE_BYTES, min(_BYTES_A_COLUMN * len(layout.names), LONGEST_LINE))
        pieces = cut_pieces(
            self._text.blocks("".join(layout.heading), size),
            layout.delimiter,
            len(layout.heading) + 1,
        )
        n_rows, waiting, notes = 0, list[int](), list(layout.note_lines)
        with _decoding():
            for parsed in map_if_several(parser.parse, _claimed(pieces, len(layout.names))):
                notes += parsed.notes
                if parsed.table.n_rows:
                    parts = [self._of_empty_rows(parsed.table, waiting)] if waiting else []
                    for part in [*parts, parsed]:
                        yield self._placed(part, n_rows, notes)
                        n_rows, waiting, notes = n_rows + part.table.n_rows, [], []
                    last = parsed.table
                waiting += parsed.trailing
        if not n_rows:
            raise InvalidError("empty_table", "The file has a header but no rows.")
        if notes:
            yield self._placed(self._of_empty_rows(last, []), n_rows, notes)

    def _placed(self, parsed: Parsed, first_row: int, notes: list[int]) -> Table:
        table, layout = parsed.table, self._layout
        table.first_row, table.origin = (
            first_row,
            Origin.of(parsed.lines, notes, parsed.n_empty, first_row),
        )
        table.origin.n_unnamed_columns = (
            0 if first_row else count_unnamed(layout.names, layout.sample)
        )
        table.origin.units = layout.units
        table.spelling.decimal_hint = layout.decimal_hint
        table.spelling.twofold = {
            name: first_row + row for name, row in table.spelling.twofold.items()
        }
        return table

    def _of_empty_rows(self, like: Table, lines: list[int]) -> Parsed:
        claim_memory(8 * len(lines) * len(like.names))
        empty = pa.chunked_array([pa.repeat(pa.scalar("", pa.large_string()), len(lines))])
        numbers = np.full((len(lines), like.numbers.shape[1]), np.nan)
        table = Table(
            like.names,
            numbers,
            like.number_names,
            dict.fromkeys(like.others, empty),
            kept=dict.fromkeys(like.kept, empty),
        )
        return Parsed(table, np.array(lines, np.int64), [], [], len(lines) * (len(like.names) > 1))


def _claimed(pieces: Iterator[Piece], width: int) -> Iterator[Piece]:
    """Claims for as many pieces, with their tables, as are ever on their way at once."""
    for at, piece in enumerate(pieces):
        if at < IN_FLIGHT + 2:
            n_cells = min(len(piece.text), len(piece.lines) * width)
            claim_memory(2 * len(piece.text) + 8 * n_cells + 24 * len(piece.lines))
        yield piece


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise UnreadableError(
            "unreadable_file",
            "The text is damaged, or not in the declared charset. Save the file as UTF-8.",
        ) from None
