"""Which columns of a delimited file can be read straight as numbers.

Only a shortcut: the others stay as they are spelled, and features/ judges them from all rows.
"""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.formats.csv.layout import Layout
from service.formats.hints import Hints

GAPS = ["", "NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null", "None", "?"]

_NUMBER = r"-?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?"
_GAP = "|".join(map(re.escape, GAPS[1:]))
# Atomic, or a column that fails at its last cell would be retried in every possible way.
_NUMBERS = re.compile(rf"(?>(?: *+{_NUMBER} *+|{_GAP}|)\n)*+", re.ASCII)
_SWAPPED = str.maketrans(",.", ".,")
_SPELLED_GAP = re.compile("[Nn?]")
# A dot that cannot be grouping thousands.
_DECIMAL = re.compile(r"\.(?!\d{3} *\n)|(?<!\d)0?\.|\d{4}\.", re.ASCII)
_PADDED = r"(?m)(?:^|[,;|\t\r\x22 ])0\d+(?:[,;|\t\r\x22 ]|$)"


def shows_decimals(layout: Layout, mark: str) -> bool:
    return any(_DECIMAL.search(cells) for _, cells in _number_columns(layout, mark))


def number_types(layout: Layout, hints: Hints, body: bytes) -> tuple[dict[str, pa.DataType], str]:
    """By position, the columns whose first rows leave only one reading; and their decimal mark."""
    # Read as text, decimal commas are remembered by the model, so small files are left to that.
    may_use_commas = len(body) > 1 << 20 and hints.decimal != "."
    mark = "," if may_use_commas and shows_decimals(layout, ",") else "."
    types, undecided, shown = {}, [], set[str]()
    for at, cells in _number_columns(layout, mark):
        if hints.wants_text(layout.names[at].strip()):
            continue
        is_decimal = _DECIMAL.search(cells)
        habits = {"gaps"} if _SPELLED_GAP.search(cells) else set()
        habits |= {"commas"} if is_decimal and mark == "," else set()
        if not habits <= shown:
            # One column stays text, to show the rest of the table how this file spells things.
            shown |= habits
        elif is_decimal and hints.decimal in (None, mark):
            types[str(at)] = pa.float64()
        else:
            undecided.append((at, "." in cells))
    # Whole numbers are codes if any has a leading zero, however far down.
    if undecided and "16" not in layout.encoding and not _has_padded_number(body):
        # Where commas are never inside cells, a dot cannot be grouping thousands.
        plain = layout.delimiter == "," and hints.decimal != "," and b'"' not in body
        kind = pa.float64() if plain else pa.int64()
        types |= {str(at): kind for at, dotted in undecided if plain or not dotted}
    return types, mark


def _number_columns(layout: Layout, mark: str) -> Iterator[tuple[int, str]]:
    """Each with its sampled cells, one to a line and with the mark as a point."""
    columns = ("\n".join(cells) + "\n" for cells in zip(*layout.sample, strict=True))
    if mark == ",":
        columns = (cells.translate(_SWAPPED) for cells in columns)
    return (
        (at, cells)
        for at, cells in enumerate(columns)
        if _NUMBERS.fullmatch(cells) and cells.strip()
    )


def _has_padded_number(body: bytes) -> bool:
    offsets = pa.py_buffer(np.array([0, len(body)], dtype=np.int64))
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(body)])
    return bool(pc.match_substring_regex(whole, _PADDED)[0].as_py())
