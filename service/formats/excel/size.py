"""What a workbook would take in memory."""

import re
import string
from collections.abc import Iterator
from functools import reduce
from io import BytesIO
from zipfile import ZipFile

from service.formats.blocks import blocks
from service.formats.hints import Hints
from service.limits import body_too_large, check_shape
from service.runtime.work import claim_memory

_LETTERS, _DIGITS = string.ascii_letters.encode(), string.digits.encode()
_CELL = re.compile(rb"""r(?<=\sr)\s*=\s*["']([A-Za-z]*\d{1,10})["']""")
# A row or a cell with no address follows the one before it.
_UNADDRESSED = re.compile(rb"<(?:\w{1,9}:)?(c|row)(?! r=|[\w:]|[^<>]*\sr\s*=|[^<>]*$)")
_ROW_END = re.compile(rb"</(?:\w{1,9}:)?row")
_SHARED = re.compile(rb"""t=["']s["'][^<>]{0,60}>\s{0,20}<(?:\w{1,9}:)?v>(\d{1,10})""")
# What a cell, empty or not, and a row cost the library and Python.
_CELL_BYTES, _ROW_BYTES = 130, 250
# Many short shared strings take this many times their size.
_TEXT_COPIES = 10


def check_size(body: bytes, hints: Hints) -> None:
    """The library fills in the whole rectangle out to the furthest cell, and copies a shared
    string into every cell that uses it. Both are measured before it starts."""
    with ZipFile(BytesIO(body)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > hints.max_bytes:
            raise body_too_large(hints.max_bytes)
        parts = [name for name in archive.namelist() if name.lower().endswith(".xml")]
        texts = [name for name in parts if "sharedstrings" in name.lower()]
        claim_memory(_TEXT_COPIES * sum(archive.getinfo(name).file_size for name in texts))
        shared = b"".join(map(archive.read, texts))
        lengths = dict(enumerate(map(len, shared.split(b"si>")[1::2])))
        for name in parts:
            claimed = 0
            for height, width, text_size in _extents(whole_cells(archive, name), lengths):
                check_shape(height, width, hints.max_bytes // 32)
                if text_size > hints.max_bytes:
                    raise body_too_large(hints.max_bytes)
                size = height * (_CELL_BYTES * width + _ROW_BYTES) + 3 * text_size
                claim_memory(size - claimed)
                claimed = size


def _extents(part: Iterator[bytes], lengths: dict[int, int]) -> Iterator[tuple[int, int, int]]:
    """After each block, bounds on the rows, the columns and the bytes of shared text so far."""
    height = width = more_rows = more_columns = in_row = text_size = 0
    for block in part:
        addresses = b" ".join([b"0", *_CELL.findall(block)])
        rows, columns = (
            set(addresses.translate(None, drop).split()) for drop in (_LETTERS, _DIGITS)
        )
        height = max([height, *map(int, rows)])
        width = max([width, *map(column_number, columns)])
        if _UNADDRESSED.search(block):
            for at, row in enumerate(_ROW_END.split(block)):
                tags = _UNADDRESSED.findall(row)
                in_row = tags.count(b"c") + (0 if at else in_row)
                more_rows, more_columns = more_rows + tags.count(b"row"), max(more_columns, in_row)
        text_size += sum(lengths.get(int(at), 0) for at in _SHARED.findall(block))
        yield height + more_rows, width + more_columns, text_size


def whole_cells(archive: ZipFile, name: str) -> Iterator[bytes]:
    """A part in blocks that overlap a little, so that no cell is missed at a seam."""
    with archive.open(name) as file:
        tail = b""
        for block in blocks(file):
            yield tail + block
            tail = block[-100:]


def column_number(letters: bytes) -> int:
    return reduce(
        lambda number, letter: 26 * number + letter - ord("A") + 1, letters.upper()[:8], 0
    )
