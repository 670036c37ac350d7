"""What a workbook would take in memory."""

import re
from collections.abc import Iterator
from functools import reduce
from io import BytesIO
from zipfile import ZipFile

from service.formats.envelope import blocks
from service.formats.hints import Hints
from service.limits import body_too_large, check_shape
from service.runtime.work import claim_memory

_CELL = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]*)(\d{1,10})["']""")
_SHARED = re.compile(rb"""t=["']s["'][^<>]{0,60}>\s{0,20}<(?:\w{1,9}:)?v>(\d{1,10})""")
# A cell costs the library and Python about this much, empty or not.
_CELL_BYTES = 80


def check_size(body: bytes, hints: Hints) -> None:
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
            for block in whole_cells(archive, name):
                columns, rows = zip(*_CELL.findall(block), (b"", b"0"), strict=True)
                height = max(height, *map(int, set(rows)))
                width = max(width, *map(column_number, set(columns)))
                text_size += sum(lengths.get(int(at), 0) for at in _SHARED.findall(block))
                check_shape(height, width, hints.max_bytes // 32)
                if text_size > hints.max_bytes:
                    raise body_too_large(hints.max_bytes)
            claim_memory(_CELL_BYTES * height * width + 3 * text_size)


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
