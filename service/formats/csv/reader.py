"""CSV and TSV."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from service.errors import InvalidError, UnreadableError
from service.formats.arrow import stacked, to_table
from service.formats.csv.layout import LONGEST_LINE, Layout, Opener, is_blank
from service.formats.csv.plain_numbers import GAPS, number_types, shows_decimals
from service.formats.envelope import count_byte
from service.formats.header import named_columns, unnamed_column
from service.formats.hints import Hints
from service.limits import check_shape
from service.runtime.threads import parallel_map
from service.runtime.work import claim_memory
from service.table import Table

_PIECE_BYTES = 2 << 20


@dataclass
class Delimited:
    open_file: Opener
    layout: Layout
    hints: Hints

    @classmethod
    def of(cls, open_file: Opener, hints: Hints) -> "Delimited":
        layout = Layout.of(open_file, hints)
        try:
            named_columns(layout.names)
        except InvalidError as error:
            error.line = layout.header_lines
            raise
        return cls(open_file, layout, hints)

    def read(self, body: bytes) -> Table:
        """`body` is what `open_file` opens."""
        width, quotes, lines = len(self.layout.names), count_byte(body, '"'), count_byte(body, "\n")
        check_shape(min(lines, len(body) // width), width)
        claim_memory(len(body) + 8 * width * min(lines, len(body) // width))
        self._check_quotes(quotes)
        hint, (types, mark) = self.decimal_hint(), number_types(self.layout, self.hints, body)

        def table_of(piece: pa.Buffer, is_first: bool, types: dict[str, pa.DataType]) -> Table:
            options = self._options(types, mark, quotes > 0, is_first, len(piece) + 1)
            return to_table(
                self._tidied(csv.read_csv(pa.BufferReader(piece), *options), True), self.hints, hint
            )

        whole, cuts = pa.py_buffer(body), self._cuts(body, quotes > 0)
        pieces = parallel_map(
            lambda at: table_of(whole[cuts[at] : cuts[at + 1]], at == 0, types),
            range(len(cuts) - 1),
            len(cuts) > 2,
        )
        with self._explaining():
            try:
                if len(cuts) == 2:
                    return next(pieces)
                return stacked(pieces, lines + count_byte(body, "\r") + 1)
            except pa.ArrowInvalid:  # A later row is not what the first ones promised.
                return table_of(whole, True, {})

    def _cuts(self, body: bytes, quoted: bool) -> list[int]:
        """Line starts outside quotes, between which pieces are read on all cores, one by one."""
        layout, cuts = self.layout, [0]
        if "16" not in layout.encoding and len(layout.names) > 1:
            # Each piece costs a little for each column, so it needs enough rows to be worth that.
            size = max(_PIECE_BYTES, 512 * len(layout.sample_text) // (len(layout.sample) + 1))
            at, quotes = 0, 0
            while 0 < (end := body.find(b"\n", max(at, cuts[-1] + size)) + 1) < len(body):
                at, quotes = end, quotes + (quoted and body.count(b'"', at, end))
                cuts += [at] * (quotes % 2 == 0)
        return [*cuts, len(body)]

    def batches(self) -> Iterator[pa.Table]:
        """Every column as text, a block at a time."""
        with self.open_file() as file:
            self._check_quotes(
                sum(block.count(b'"') for block in iter(lambda: file.read(1 << 22), b""))
            )
        with self._explaining(), self.open_file() as file:
            for batch in csv.open_csv(file, *self._options({}, ".", True, True, 1 << 22)):
                yield self._tidied(pa.Table.from_batches([batch]), at_end=False)

    def decimal_hint(self) -> str | None:
        if self.layout.delimiter == "," or shows_decimals(self.layout, "."):
            return "."
        return "," if self.layout.delimiter == ";" else None

    def line_of(self, row: int) -> int | None:
        single = len(self.layout.names) == 1
        rows = (
            line
            for line, cells in self.layout.rows(self.open_file)
            if single or not is_blank(cells)
        )
        return next(islice(rows, row, None), None)

    def _options(
        self,
        types: dict[str, pa.DataType],
        mark: str,
        quoted: bool,
        has_header: bool,
        block_size: int,
    ) -> tuple[object, object, object]:
        layout = self.layout
        return (
            csv.ReadOptions(
                column_names=[str(at) for at in range(len(layout.names))],
                skip_rows=layout.header_lines * has_header,
                use_threads=False,
                encoding="utf8" if layout.encoding == "utf-8-sig" else layout.encoding,
                block_size=min(2 * LONGEST_LINE, max(block_size, 8 * len(layout.sample_text))),
            ),
            csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=quoted,
                # In a file of one column, an empty line is a row with a gap.
                ignore_empty_lines=len(layout.names) > 1,
                invalid_row_handler=lambda row: (
                    "error" if row.text.strip(f' \t"{layout.delimiter}') else "skip"
                ),
            ),
            csv.ConvertOptions(
                column_types=types,
                default_column_type=pa.string(),
                null_values=GAPS,
                decimal_point=mark,
            ),
        )

    def _tidied(self, table: pa.Table, at_end: bool) -> pa.Table:
        """Named, and without empty rows."""
        names = self.layout.names
        first_named = next((at for at, name in enumerate(names) if name.strip()), 0)
        for at in range(first_named, len(names)):
            if not names[at].strip() and not _blank(table.column(at)).all():
                raise unnamed_column(at, self.layout.header_lines)
        blank = np.ones(table.num_rows, dtype=bool)
        for at in range(len(names)):
            if not (blank := blank & _blank(table.column(at))).any():
                break
        if len(names) == 1:
            # Only empty lines that end the file are dropped; "" is how pandas writes a last gap.
            ends_in_gap = self.layout.sample_text.rstrip().endswith('""')
            blank = np.logical_and.accumulate(blank[::-1])[::-1] & (at_end and not ends_in_gap)
        table = table.filter(~blank) if blank.any() else table
        if f'{self.layout.delimiter} "' in self.layout.sample_text:
            table = pa.table([_unquoted(column) for column in table.columns], table.column_names)
        return table.rename_columns(names)

    def _check_quotes(self, count: int) -> None:
        """A quote that never closes would swallow the rest of the file into one cell."""
        if count % 2:
            for _ in self.layout.rows(self.open_file, strict=True):
                pass

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Find the row that the library stumbled on; its own message would quote the data."""
        try:
            yield
        except (pa.ArrowInvalid, UnicodeError):
            width, seen = len(self.layout.names), False
            for line, row in self.layout.rows(self.open_file):
                seen = True
                if len(row) != width and not is_blank(row):
                    raise InvalidError(
                        "ragged_row",
                        f"Line {line} has {len(row)} fields where the header has {width}. Give "
                        "every row every field, and quote cells that hold the delimiter.",
                        line=line,
                    ) from None
                if "\ufffd" in "".join(row):
                    raise UnreadableError(
                        "unreadable_file",
                        f"Line {line} is in another encoding. Save the file as UTF-8.",
                        line=line,
                    ) from None
            if not seen:
                raise InvalidError("empty_table", "The file has a header but no rows.") from None
            raise UnreadableError("unreadable_file", "The file cannot be read as CSV.") from None


def open_delimited(body: bytes, hints: Hints) -> Delimited:
    return Delimited.of(lambda: BytesIO(body), hints)


def _blank(column: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_string(column.type):
        return np.asarray(pc.binary_length(pc.utf8_trim_whitespace(column)).to_numpy() == 0)
    return (
        np.asarray(column.is_null().to_numpy())
        if column.null_count
        else np.zeros(len(column), bool)
    )


def _unquoted(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A quote after a space does not open a cell, so the library leaves it in."""
    is_text = pa.types.is_string(column.type)
    return pc.replace_substring_regex(column, r'^ +"(.*)" *$', r"\1") if is_text else column
