"""CSV and TSV. Columns that are plainly numbers are read as such; the rest stay as spelled."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from service.errors import InvalidError, UnreadableError
from service.formats.header import named_columns, unnamed_column
from service.formats.hints import Hints
from service.formats.layout import LONGEST_LINE, Layout, Opener, is_blank
from service.limits import MAX_CELLS, check_shape
from service.work import claim_memory

# Atomic, or a column that fails at its last cell would be retried in every possible way.
_NUMBERS = re.compile(r"(?> *+(?:-?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?)? *+\n)*+", re.ASCII)
# A dot that cannot be grouping thousands.
_DECIMAL = re.compile(r"\.(?!\d{3} *\n)|(?<![1-9\d])0?\.|\d{4}\.|[eE]", re.ASCII)
_PADDED = r"(?m)(?:^|[,;|\t\r\x22 ])0\d+(?:[,;|\t\r\x22 ]|$)"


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

    def read(self, body: bytes) -> pa.Table:
        """`body` is what `open_file` opens."""
        width = len(self.layout.names)
        if len(body) > MAX_CELLS:
            check_shape(body.count(self.layout.delimiter.encode()) // max(1, width - 1), width)
        row_size = len(self.layout.sample_text) / (len(self.layout.sample) + 1)
        claim_memory(len(body) + int(16 * width * len(body) / max(row_size, width)))
        self._check_quotes(body.count(b'"') if b'"' in body else 0)
        with self._explaining():
            try:
                table = csv.read_csv(
                    pa.BufferReader(body), *self._options(self._number_types(body), b'"' in body)
                )
            except pa.ArrowInvalid:  # A later row is not what the first ones promised.
                table = csv.read_csv(
                    pa.BufferReader(body), *self._options({}, True, 2 * LONGEST_LINE)
                )
        return self._tidied(table, at_end=True)

    def batches(self) -> Iterator[pa.Table]:
        """Every column as text, a block at a time."""
        with self.open_file() as file:
            self._check_quotes(
                sum(block.count(b'"') for block in iter(lambda: file.read(1 << 22), b""))
            )
        with self._explaining(), self.open_file() as file:
            for batch in csv.open_csv(file, *self._options({}, True)):
                yield self._tidied(pa.Table.from_batches([batch]), at_end=False)

    def decimal_hint(self) -> str | None:
        if self.layout.delimiter == "," or any(self._sampled(self._is_decimal)):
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

    def _sampled(self, test: Callable[[str], bool]) -> Iterator[bool]:
        return (test("\n".join(cells) + "\n") for cells in zip(*self.layout.sample, strict=True))

    @staticmethod
    def _is_decimal(cells: str) -> bool:
        return bool(_DECIMAL.search(cells) and _NUMBERS.fullmatch(cells))

    def _number_types(self, body: bytes) -> dict[str, pa.DataType]:
        """The columns whose first rows leave one reading, by position."""
        layout, types, undecided = self.layout, {}, []
        for at, cells in enumerate(zip(*layout.sample, strict=True)):
            text = "\n".join(cells) + "\n"
            if self.hints.wants_text(layout.names[at].strip()) or not _NUMBERS.fullmatch(text):
                continue
            if _DECIMAL.search(text) and self.hints.decimal != ",":
                types[str(at)] = pa.float64()
            else:
                undecided.append((at, "." in text))
        # Whole numbers are codes if any has a leading zero, however far down.
        if undecided and "16" not in layout.encoding and not _has_padded_number(body):
            # Where commas are never inside cells, a dot cannot be grouping thousands.
            plain = layout.delimiter == "," and self.hints.decimal != "," and b'"' not in body
            types |= {
                str(at): pa.float64() if plain else pa.int64()
                for at, dotted in undecided
                if plain or not dotted
            }
        return types

    def _options(
        self, types: dict[str, pa.DataType], quoted: bool, least_block: int = 1 << 20
    ) -> tuple[object, object, object]:
        layout = self.layout
        row_size = max(map(len, layout.sample_text.splitlines()))
        return (
            csv.ReadOptions(
                column_names=[str(at) for at in range(len(layout.names))],
                skip_rows=layout.header_lines,
                encoding="utf8" if layout.encoding == "utf-8-sig" else layout.encoding,
                block_size=min(2 * LONGEST_LINE, max(least_block, 512 * row_size)),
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
                column_types=types, default_column_type=pa.string(), null_values=[""]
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
            blank = (
                np.logical_and.accumulate(blank[::-1])[::-1]
                & at_end
                & (self.layout.sample_text[-3:].strip() != '""')
            )
        table = table.filter(~blank) if blank.any() else table
        if f'{self.layout.delimiter} "' in self.layout.sample_text:
            table = pa.table([_unquoted(column) for column in table.columns], table.column_names)
        return table.rename_columns(names)

    def _check_quotes(self, count: int) -> None:
        """A quote that never closes would swallow the rest of the file into one cell."""
        if count % 2 and "16" not in self.layout.encoding:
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


def _has_padded_number(body: bytes) -> bool:
    offsets = pa.py_buffer(np.array([0, len(body)], dtype=np.int64))
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(body)])
    return bool(pc.match_substring_regex(whole, _PADDED)[0].as_py())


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
