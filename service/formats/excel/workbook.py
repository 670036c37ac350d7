"""Choosing a sheet, and reading its table."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from typing import cast
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from service.errors import InvalidError, UnreadableError, listed, shown
from service.formats.block import Block, Line, count_unnamed, data_rows
from service.formats.excel.size import check_size, column_number, whole_cells
from service.formats.header import find_header, named_columns, unnamed_column
from service.formats.hints import Hints
from service.formats.lists import table_of_lists
from service.origin import Origin
from service.runtime.work import checkpoint
from service.table import Table, folded

MAGIC = b"PK\x03\x04"

# A formula that no spreadsheet has worked out, as libraries write them.
_UNSAVED = re.compile(
    rb"""<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*>"""
    rb"<f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>"
)


@dataclass
class _Sheet:
    name: str
    rows: list[list[object]]
    header: int
    merged: list[tuple[tuple[int, int], tuple[int, int]]]
    # Whether it has the expected columns, or with none expected looks like a table.
    would_do: bool


def read_excel(body: bytes, hints: Hints) -> Table:
    with _reading():
        sheet, others = _choose(_opened(body, hints), hints)
        unsaved = _unsaved_formulas(body, sheet.name)
    rows, header = sheet.rows, sheet.header
    names = [_text(cell) for cell in rows[header]]
    named = named_columns(names)
    for column, row in unsaved.items():
        if row > header and column in named and hints.uses(named[column]):
            raise InvalidError(
                "unsaved_formula",
                f"In row {row + 1} of sheet {shown(sheet.name)}, column {shown(named[column])} has "
                "a formula with no saved value. Open the workbook in a spreadsheet and save it.",
                line=row + 1,
                column=named[column],
            )
    block = Block(names, rows[header + 1 : header + 101])
    first = header + 1 + block.has_units_row()
    kinds = list(block.classify(rows[first:]))
    _fill_merged(sheet, first, kinds)
    kept = [first + at for at in data_rows(kinds, hints.empty_rows or len(named) == 1)[0]]
    columns = list(zip(*(rows[at] for at in kept), strict=True)) or [()] * len(names)
    for at in range(min(named, default=0), len(names)):
        if not names[at] and any(map(_text, columns[at])):
            raise unnamed_column(at, header + 1)
    table = table_of_lists({name: columns[at] for at, name in named.items()}, len(kept), hints)
    notes = [at for at in range(first) if at != header and any(map(_text, rows[at]))]
    notes += [first + at for at, kind in enumerate(kinds) if kind is Line.NOTE]
    n_empty = sum(kinds[at - first] is Line.EMPTY for at in kept) * (len(named) > 1)
    table.origin = Origin.of(np.array(kept, np.int64) + 1, [at + 1 for at in notes], n_empty)
    table.origin.units = block.units() if first > header + 1 else {}
    table.origin.sheet, table.origin.other_sheets = sheet.name, others
    table.origin.n_unnamed_columns = count_unnamed(names, [rows[at] for at in kept[:100]])
    return table


def sheet_names(body: bytes, hints: Hints) -> list[str]:
    with _reading():
        return _visible(_opened(body, hints))


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (
        BadZipFile, CalamineError, zlib.error, NotImplementedError, RuntimeError, EOFError,
        ValueError, OverflowError, LookupError, SyntaxError,
    ):  # fmt: skip
        raise UnreadableError(
            "unreadable_file", "The workbook cannot be read: it is damaged, encrypted or not xlsx."
        ) from None


def _opened(body: bytes, hints: Hints) -> CalamineWorkbook:
    check_size(body, hints)
    return CalamineWorkbook.from_filelike(BytesIO(body))


def _visible(book: CalamineWorkbook) -> list[str]:
    return [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]


def _choose(book: CalamineWorkbook, hints: Hints) -> tuple[_Sheet, list[str]]:
    """The sheet asked for, else the first that would do, else the longest; and its rivals."""
    names = _visible(book)
    if hints.sheet is not None:
        if hints.sheet not in book.sheet_names:
            raise InvalidError(
                "invalid_option",
                f"There is no sheet {shown(hints.sheet)}; there are {listed(names)}.",
            )
        names = [hints.sheet]
    chosen, rivals = None, []
    for name in names:
        checkpoint()
        is_settled = chosen is not None and chosen.would_do
        if (sheet := _load(book, name, hints, 100 if is_settled else None)) is None:
            continue
        if is_settled:
            rivals += [name] * sheet.would_do
        elif chosen is None or sheet.would_do or len(sheet.rows) > len(chosen.rows):
            chosen = sheet
    if chosen is None:
        raise InvalidError("empty_table", "The workbook is empty. It needs a header and rows.")
    return chosen, rivals


def _load(book: CalamineWorkbook, name: str, hints: Hints, n_rows: int | None) -> _Sheet | None:
    sheet = book.get_sheet_by_name(name, load_merged_cells=n_rows is None)
    rows = cast("list[list[object]]", sheet.to_python(False, n_rows, empty_as_none=True))
    top = [[_text(cell) for cell in row] for row in rows[:100]]
    if not any(map(any, top)):
        return None
    header, wanted = find_header(top, hints.expected), set(map(folded, hints.expected))
    is_table = len(rows) > header + 2 and sum(map(bool, top[header])) > 1
    would_do = wanted <= set(map(folded, top[header])) if wanted else is_table
    return _Sheet(name, rows, header, sheet.merged_cell_ranges if n_rows is None else [], would_do)


def _fill_merged(sheet: _Sheet, first: int, kinds: list[Line]) -> None:
    """A merged cell's value belongs to each row of data that it spans."""
    rows, room = sheet.rows, len(sheet.rows) * len(sheet.rows[0])
    for (top, left), (bottom, right) in sheet.merged:
        if first <= top < len(rows) and left < len(rows[top]) and kinds[top - first] is Line.DATA:
            width = min(right + 1, len(rows[top])) - left
            for at in range(top, min(bottom + 1, len(rows))):
                rows[at][left : left + width] = [rows[top][left]] * width
                kinds[at - first], room = Line.DATA, room - width
        if room < 0:
            raise UnreadableError("unreadable_file", "The workbook's merged cells overlap.")


def _unsaved_formulas(body: bytes, name: str) -> dict[int, int]:
    """By column, the last row with one. The library reads them as empty cells."""
    with ZipFile(BytesIO(body)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return {}
        book, links = (
            ElementTree.fromstring(archive.read(path))
            for path in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
        )
        entry = next(
            (each.attrib for each in book.iterfind(".//{*}sheet") if each.get("name") == name), {}
        )
        path = next(
            (link.attrib["Target"] for link in links if link.get("Id") in entry.values()), None
        )
        if path is None:
            return {}
        return {
            column_number(letters) - 1: int(row) - 1
            for block in whole_cells(archive, path[1:] if path.startswith("/") else f"xl/{path}")
            if b"<f" in block
            for letters, row in _UNSAVED.findall(block)
        }


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell).strip()
