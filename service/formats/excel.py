"""Excel workbooks."""

import re
import zlib
from collections.abc import Iterator
from functools import reduce
from io import BytesIO
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from service.errors import InvalidError, UnreadableError, listed, shown
from service.formats.envelope import blocks
from service.formats.header import find_header, named_columns, unnamed_column
from service.formats.hints import Hints
from service.formats.lists import table_of_lists
from service.limits import body_too_large, check_shape
from service.runtime.work import checkpoint, claim_memory
from service.table import Table

MAGIC = b"PK\x03\x04"

_CELL = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]*)(\d{1,10})["']""")
_SHARED = re.compile(rb"""t=["']s["'][^<>]{0,60}>\s{0,20}<(?:\w{1,9}:)?v>(\d{1,10})""")
# A cell costs the library and Python about this much, empty or not.
_CELL_BYTES = 80


def read_excel(body: bytes, hints: Hints) -> tuple[Table, list[int]]:
    """The table, and the sheet's number for each of its rows."""
    try:
        _check_size(body, hints)
        rows, header = _sheet(CalamineWorkbook.from_filelike(BytesIO(body)), hints)
    except (
        BadZipFile,
        CalamineError,
        zlib.error,
        NotImplementedError,
        RuntimeError,
        EOFError,
        ValueError,
        OverflowError,
    ):
        raise UnreadableError(
            "unreadable_file", "The workbook cannot be read: it is damaged, encrypted or not xlsx."
        ) from None
    names = [_text(cell) for cell in rows[header]]
    lines = [
        at + 1
        for at in range(header + 1, len(rows))
        if any(cell is not None and cell != "" for cell in rows[at])
    ]
    if len(names) == 1:  # With one column, an empty row is a gap.
        lines = list(range(header + 2, max(lines, default=0) + 1))
    columns = list(zip(*(rows[line - 1] for line in lines), strict=True)) or [()] * len(names)
    named = named_columns(names)
    for at in range(min(named, default=0), len(names)):
        if not names[at] and any(map(_text, columns[at])):
            raise unnamed_column(at, header + 1)
    return table_of_lists(
        {name: columns[at] for at, name in named.items()}, len(lines), hints
    ), lines


def _sheet(book: CalamineWorkbook, hints: Hints) -> tuple[list[list[object]], int]:
    """The sheet that was asked for, else the first with the expected table, else the longest."""
    names = [
        sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible
    ]
    if hints.sheet is not None:
        if hints.sheet not in book.sheet_names:
            raise InvalidError(
                "invalid_option",
                f"There is no sheet {shown(hints.sheet)}; there are {listed(names)}.",
            )
        names = [hints.sheet]
    others, wanted = [], {name.casefold() for name in hints.expected}
    for name in names:
        checkpoint()
        rows: list[list[object]] = book.get_sheet_by_name(name, load_merged_cells=False).to_python(
            skip_empty_area=False, empty_as_none=True
        )  # type: ignore[assignment]
        top = [[_text(cell) for cell in row] for row in rows[:100]]
        if not any(map(any, top)):
            continue
        header = find_header(top, hints.expected)
        is_table = len(rows) > header + 2 and sum(map(bool, top[header])) > 1
        if wanted <= {cell.casefold() for cell in top[header]} and (wanted or is_table):
            return rows, header
        others.append((rows, header))
    if not others:
        raise InvalidError("empty_table", "The workbook is empty. It needs a header and rows.")
    return max(others, key=lambda sheet: len(sheet[0]))


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell).strip()


def _check_size(body: bytes, hints: Hints) -> None:
    """The library fills in the whole rectangle out to the furthest cell, and copies a shared
    string into every cell that uses it. Both are measured before it starts."""
    with ZipFile(BytesIO(body)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > hints.max_bytes:
            raise body_too_large(hints.max_bytes)
        parts = [name for name in archive.namelist() if name.lower().endswith(".xml")]
        shared = b"".join(archive.read(name) for name in parts if "sharedstrings" in name.lower())
        lengths = dict(enumerate(map(len, shared.split(b"si>")[1::2])))
        for name in parts:
            height = width = text_size = 0
            for block in _whole_cells(archive, name):
                columns, rows = zip(*_CELL.findall(block), (b"", b"0"), strict=True)
                height = max(height, *map(int, set(rows)))
                width = max(width, *map(_column_number, set(columns)))
                text_size += sum(lengths.get(int(at), 0) for at in _SHARED.findall(block))
                check_shape(height, width, hints.max_bytes // 32)
                if text_size > hints.max_bytes:
                    raise body_too_large(hints.max_bytes)
            claim_memory(_CELL_BYTES * height * width + 3 * text_size)


def _whole_cells(archive: ZipFile, name: str) -> Iterator[bytes]:
    """A part in blocks that overlap a little, so that no cell is missed at a seam."""
    with archive.open(name) as file:
        tail = b""
        for block in blocks(file):
            yield tail + block
            tail = block[-100:]


def _column_number(letters: bytes) -> int:
    return reduce(
        lambda number, letter: 26 * number + letter - ord("A") + 1, letters.upper()[:8], 0
    )
