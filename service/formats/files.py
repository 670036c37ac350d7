"""The file formats: telling them apart, and reading any of them."""

from collections.abc import Iterable, Iterator
from functools import partial
from io import BytesIO
from itertools import chain
from typing import Literal

import msgspec
import numpy as np
import pyarrow as pa

from service.errors import UnsupportedFormatError
from service.formats.arrow import ipc, parquet
from service.formats.arrow.tables import batch_height, reading, simplified, to_table
from service.formats.csv.reader import CsvFile
from service.formats.excel import workbook
from service.formats.hints import Hints
from service.formats.json.body import read_data
from service.limits import MAX_CELLS, check_shape
from service.origin import Origin, Spelling
from service.runtime.threads import map_if_several
from service.runtime.work import claim_memory
from service.table import Table

Format = Literal["csv", "arrow", "parquet", "xlsx", "json"]


def recognize(head: bytes) -> Format:
    """For a form's file, whose media type browsers only guess from its name."""
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise UnsupportedFormatError(
            "unsupported_media_type", "Save this .xls workbook as .xlsx or CSV."
        )
    if head.startswith((ipc.FILE_MAGIC, ipc.STREAM_MAGIC)):
        return "arrow"
    if head.startswith(parquet.MAGIC + b"\x15"):
        return "parquet"
    if head.translate(None, b" \t\r\n").startswith((b'[{"', b'{"')):
        return "json"
    return "xlsx" if head.startswith(workbook.MAGIC) else "csv"


def read_file(body: bytes, kind: Format, hints: Hints) -> Table:
    if kind == "csv":
        return CsvFile(lambda: BytesIO(body), hints).read(partial(_stacked, len(body)))
    if kind == "xlsx":
        return workbook.read_excel(body, hints)
    if kind == "json":
        return read_data(msgspec.Raw(body.strip()), hints)
    whole = pa.concat_tables(_arrow_batches(body, kind, hints, whole=True))
    check_shape(whole.num_rows, whole.num_columns, hints.max_cells)
    with reading("The body"):
        return to_table(simplified(whole), hints)


def read_batches(body: bytes, kind: Format, hints: Hints) -> Iterator[Table]:
    """At least one table. Only a workbook and JSON are ever held whole."""
    if kind == "csv":
        return CsvFile(lambda: BytesIO(body), hints).batches()
    if kind in ("xlsx", "json"):
        return iter([read_file(body, kind, hints)])
    return _converted(_arrow_batches(body, kind, hints, whole=False), hints)


def _arrow_batches(body: bytes, kind: Format, hints: Hints, whole: bool) -> Iterator[pa.Table]:
    if kind == "arrow":
        return ipc.ipc_batches(pa.BufferReader(body), hints.max_bytes, whole)
    return parquet.parquet_batches(pa.py_buffer(body), hints, whole)


def _converted(batches: Iterable[pa.Table], hints: Hints) -> Iterator[Table]:
    def slices() -> Iterator[tuple[int, pa.Table]]:
        n_rows = 0
        for batch in batches:
            check_shape(n_rows + batch.num_rows, batch.num_columns, hints.max_cells)
            height = batch_height(batch.num_columns)
            for start in range(0, batch.num_rows or 1, height):
                yield n_rows + start, batch.slice(start, height)
            n_rows += batch.num_rows

    def convert(task: tuple[int, pa.Table]) -> Table:
        with reading("The body"):
            table = to_table(simplified(task[1]), hints)
        table.first_row = task[0]
        return table

    return map_if_several(convert, slices())


def _stacked(n_bytes: int, tables: Iterator[Table]) -> Table:
    """One table from pieces with the same columns, each let go once it is copied."""
    first, second = next(tables), next(tables, None)
    if second is None:
        claim_memory(first.numbers.nbytes + n_bytes * bool(first.others))
        return first
    width, spelling, origin, n_rows = (
        len(first.names),
        Spelling(first.spelling.decimal_hint),
        None,
        0,
    )
    # A cell takes a byte or more. Rows that stay unused are never touched, and so take no memory.
    matrix = np.empty((min(n_bytes + width, MAX_CELLS) // width, first.numbers.shape[1]))
    chunks: dict[str, list[pa.Array]] = {name: [] for name in first.others}
    for table in chain([first, second], tables):
        check_shape(n_rows + table.n_rows, width)
        claim_memory(table.numbers.nbytes + sum(column.nbytes for column in table.others.values()))
        matrix[n_rows : n_rows + table.n_rows] = table.numbers
        n_rows, spelling = n_rows + table.n_rows, spelling.joined(table.spelling)
        origin = table.origin.after(origin)
        for name, column in table.others.items():
            chunks[name] += column.chunks
    others = {name: pa.chunked_array(parts, pa.large_string()) for name, parts in chunks.items()}
    return Table(
        first.names, matrix[:n_rows], first.number_names, others, spelling, origin or Origin()
    )
