"""The file formats: telling them apart, and reading any of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import msgspec
import pyarrow as pa

from service.errors import UnsupportedFormatError
from service.formats import arrow, excel, parquet
from service.formats.csv.reader import open_delimited
from service.formats.hints import Hints
from service.formats.json.body import read_data
from service.table import Table

Format = Literal["csv", "arrow", "parquet", "xlsx", "json"]


@dataclass(slots=True)
class Loaded:
    table: Table
    # The line of the file on which a row stands, for formats that have lines.
    line_of: Callable[[int], int | None] = lambda _: None


def recognize(head: bytes) -> Format:
    """For a form's file, whose media type browsers only guess from its name."""
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise UnsupportedFormatError(
            "unsupported_media_type", "Save this .xls workbook as .xlsx or CSV."
        )
    if head.startswith((arrow.FILE_MAGIC, arrow.STREAM_MAGIC)):
        return "arrow"
    if head.startswith(parquet.MAGIC + b"\x15"):
        return "parquet"
    if head.translate(None, b" \t\r\n").startswith((b'[{"', b'{"')):
        return "json"
    return "xlsx" if head.startswith(excel.MAGIC) else "csv"


def read_file(body: bytes, kind: Format, hints: Hints) -> Loaded:
    if kind == "csv":
        file = open_delimited(body, hints)
        return Loaded(file.read(body), file.line_of)
    if kind == "xlsx":
        table, lines = excel.read_excel(body, hints)
        return Loaded(table, lines.__getitem__)
    if kind == "json":
        return Loaded(read_data(msgspec.Raw(body.strip()), hints))
    read = arrow.read_arrow if kind == "arrow" else parquet.read_parquet
    return Loaded(arrow.to_table(read(pa.py_buffer(body), hints), hints))
