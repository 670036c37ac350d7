"""A JSON body: options, and a table as `X` with `y` or as `data`.

The table is decoded in pieces straight into arrays. Whole, a large one would take several times
its size in Python objects, and hold the interpreter for as long as that took.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from service.arrays import Floats
from service.errors import InvalidError, RidgelineError, UnreadableError, shown
from service.formats.blocks import count_byte
from service.formats.hints import Hints
from service.formats.json.matrix import find_matrix, quick_rows
from service.formats.json.records import quick_records
from service.formats.lists import table_of_lists
from service.limits import check_shape
from service.runtime.threads import parallel_map
from service.runtime.work import checkpoint, claim_memory, memory_scope
from service.table import Table

_PIECE_BYTES = 1 << 18
_PIECE_RECORDS = 512
# Records shorter than this in all are read as fast by the library.
_QUICK_BYTES = 1 << 16
_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_anything = msgspec.json.Decoder().decode
_rows = msgspec.json.Decoder(list[list[float | None]]).decode
_numbers = msgspec.json.Decoder(list[float | None]).decode
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_records = msgspec.json.Decoder(list[dict[str, Any]]).decode
_values = msgspec.json.Decoder(list[Any]).decode
_ROW_END = re.compile(rb"\]\s*,")


def split_fields(body: bytes) -> dict[str, msgspec.Raw]:
    """The body's top-level fields, checked for syntax but not yet decoded."""
    if len(body) > _PIECE_BYTES and (found := find_matrix(body)):
        # The matrix is checked as it is read, so the library need not pass over it too.
        start, stop = found
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            fields = _fields(b"".join([body[:start], b"[[ ] ]", body[stop:]]))
            if fields.get("X") == msgspec.Raw(b"[[ ] ]"):
                return fields | {"X": msgspec.Raw(memoryview(body)[start:stop])}
    try:
        return _fields(body.removeprefix(b"\xef\xbb\xbf"))
    except msgspec.ValidationError:
        raise InvalidError("invalid_body", "The body must be a JSON object.") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise _malformed(body, str(error)) from None
    except RecursionError:
        raise _too_deep() from None


def decode_field(name: str, raw: msgspec.Raw) -> Any:
    if len(raw) > _PIECE_BYTES:
        claim_memory(2 * python_size(raw))  # Validation makes a copy.
    return _decoded(_anything, raw, name)


def python_size(text: bytes | msgspec.Raw) -> int:
    """At most what this JSON takes as Python objects."""
    if len(text) <= _PIECE_BYTES:
        return 30 * len(text)
    values, lists, objects, quotes = (count_byte(text, mark) for mark in ',[{"')
    return 2 * len(text) + 40 * values + 70 * lists + 200 * objects + 30 * quotes


def decode_fields(fields: dict[str, msgspec.Raw]) -> dict[str, Any]:
    return {name: decode_field(name[:60], raw) for name, raw in fields.items()}


def read_matrix(
    x: msgspec.Raw, y: msgspec.Raw | None, names: Sequence[str] | None, target: str
) -> Table:
    pieces = _pieces(x)
    first = _rows_of(next(pieces), 0, names)
    if not first.size:
        raise InvalidError("empty_table", "`X` has no rows, or its rows have no numbers.")
    is_large, (start, width) = len(x) > _PIECE_BYTES, first.shape
    matrix = first
    if is_large or y is not None:
        n_rows = count_byte(x, "]") - 1 if is_large else start
        check_shape(n_rows, width)
        claim_memory(8 * n_rows * (width + (y is not None)))
        matrix = np.empty((n_rows, width + (y is not None)))
        matrix[:start, :width] = first
        for piece, rows in parallel_map(
            lambda piece: (piece, quick_rows(bytes(piece), width)), pieces, is_large
        ):
            rows = _rows_of(piece, start, names, width) if rows is None else rows
            matrix[start : start + len(rows), :width] = rows
            start += len(rows)
    if names is None:
        names = [f"x{number}" for number in range(1, width + 1)]
    if len(names) != width:
        raise InvalidError(
            "length_mismatch",
            f"The rows of `X` have {width} numbers, but there are {len(names)} feature names.",
        )
    if y is None:
        return Table.of_matrix(names, matrix)
    if labels := _labels(y, len(matrix)):
        table = Table.of_matrix([*names, target], matrix)
        del table.number_names[target]
        matrix[:, width], table.others[target] = 0, pa.chunked_array([pa.array(labels)])
        return table
    matrix[:, width] = _targets(y, len(matrix))
    return Table.of_matrix([*names, target], matrix)


def _rows_of(
    piece: bytes | msgspec.Raw, start: int, names: Sequence[str] | None, width: int | None = None
) -> Floats:
    if len(piece) > 2 * _PIECE_BYTES:
        claim_memory(python_size(piece))
    rows = _decoded(_rows, piece, "X", start, names)
    if width is None:
        width = len(rows[0]) if rows else 0
        check_shape(0, width)
    for row, cells in enumerate(rows, start):
        if len(cells) != width:
            raise InvalidError(
                "ragged_row",
                f"Row {row} of `X` has {len(cells)} numbers where row 0 has {width}.",
                row=row,
            )
    return np.array(rows, dtype=np.float64).reshape(len(rows), width)


def read_data(data: msgspec.Raw, hints: Hints) -> Table:
    """A list of records, or an object of columns."""
    if bytes(memoryview(data)[:1]) == b"{":
        claim_memory(python_size(data))
        fields = _decoded(_fields, data, "data")
        check_shape(0, len(fields))
        columns = {
            name: _decoded(_values, raw, "data", column=name) for name, raw in fields.items()
        }
        return table_of_lists(columns, len(next(iter(columns.values()), ())), hints)
    if len(data) > _QUICK_BYTES and (table := quick_records(data, hints)) is not None:
        return table
    columns, n_rows = {}, 0
    for piece in _record_pieces(data):
        with memory_scope():
            claim_memory(python_size(piece))
            records = _decoded(_records, piece, "data", n_rows)
        layouts = dict.fromkeys(map(tuple, records))
        names = dict.fromkeys(name for layout in layouts for name in layout)
        check_shape(n_rows + len(records), len(names.keys() | columns.keys()), hints.max_cells)
        # The values, and their places in the columns.
        claim_memory(
            40 * sum(map(len, records))
            + 2 * len(piece)
            + 10
            * ((n_rows + len(records)) * len(names.keys() | columns.keys()) - n_rows * len(columns))
        )
        columns.update({name: [None] * n_rows for name in names if name not in columns})
        alike = (
            dict(zip(names, zip(*map(dict.values, records), strict=True), strict=True))
            if len(layouts) == 1
            else {}
        )
        for name, values in columns.items():
            values += alike.get(name) or [record.get(name) for record in records]
        n_rows += len(records)
    return table_of_lists(columns, n_rows, hints)


def _record_pieces(data: msgspec.Raw) -> Iterator[bytes | msgspec.Raw]:
    if len(data) <= _PIECE_BYTES:
        yield data
        return
    # A comma with no colon to match it stands between records.
    claim_memory(80 * max(count_byte(data, "{"), count_byte(data, ",") - count_byte(data, ":")))
    items = _decoded(_items, data, "data")
    for start in range(0, len(items), _PIECE_RECORDS):
        checkpoint()
        yield b"[%b]" % b",".join(items[start : start + _PIECE_RECORDS])


def _pieces(x: msgspec.Raw) -> Iterator[bytes | msgspec.Raw]:
    """Rows hold only numbers, so any closing bracket ends one."""
    view, start = memoryview(x), 1
    if len(view) <= _PIECE_BYTES or bytes(view[:1]) != b"[":
        yield x
        return
    # The first piece is one row, which is read slowly to learn the width.
    while end := _ROW_END.search(view, start + _PIECE_BYTES * (start > 1)):
        checkpoint()
        _check_row_length(end.start() - start)
        yield b"".join([b"[", view[start : end.start() + 1], b"]"])
        start = end.end()
    _check_row_length(len(view) - start)
    yield b"[" + view[start:]


def _check_row_length(size: int) -> None:
    """A row of more bytes than this has more columns than are allowed, however it is spaced."""
    check_shape(0, (size - _PIECE_BYTES) // 200)


def _labels(y: msgspec.Raw, n_rows: int) -> list[Any] | None:
    """`y`, if it is all booleans or all text. Numbers have none of these bytes."""
    if not any(count_byte(y, byte) for byte in '"tf'):
        return None
    with memory_scope(), suppress(msgspec.DecodeError, RecursionError):
        claim_memory(2 * python_size(y))
        values = _values(y)
        if len(values) == n_rows and set(map(type, values)) - {type(None)} in ({bool}, {str}):
            return values
    return None


def _targets(y: msgspec.Raw, n_rows: int) -> Floats:
    claim_memory(python_size(y))
    targets = _decoded(_numbers, y, "y", column="y")
    if len(targets) != n_rows:
        raise InvalidError(
            "length_mismatch", f"`y` has {len(targets):,} values, but `X` has {n_rows:,} rows."
        )
    return np.array(targets, dtype=np.float64)


def _decoded(
    decode: Any, raw: bytes | msgspec.Raw, field: str, first_row: int = 0,
    names: Sequence[str] | None = None, column: str | None = None,
) -> Any:  # fmt: skip
    try:
        return decode(raw)
    except (msgspec.DecodeError, UnicodeError) as error:
        fault, _, path = str(error).partition(" - at `")
        place = [int(step) for step in re.findall(r"\[(\d+)\]", path)]
        row = first_row + place[0] if place and field in ("X", "y", "data") else None
        if field == "X" and len(place) > 1:
            column = names[place[1]] if names and place[1] < len(names) else f"x{place[1] + 1}"
        where = (f", row {row}" if row is not None else "") + (
            f", column {shown(column)}" if column else ""
        )
        fault = (
            fault.replace("float | null", "number")
            if isinstance(error, msgspec.DecodeError)
            else "Not UTF-8"
        )
        raise InvalidError(
            "invalid_value", f"In `{field}`{where}: {fault}.", row=row, column=column
        ) from None
    except RecursionError:
        raise _too_deep() from None


def _malformed(body: bytes, message: str) -> RidgelineError:
    found = re.search(r"\(byte (\d+)\)", message)
    at = int(found[1]) if found else len(body)
    line, row, where = body.count(b"\n", 0, at) + 1, None, ""
    # A matrix has no strings in it, so the last quote before the fault closes its key.
    key_end = body.rfind(b'"', 0, at)
    if found and key_end > 1 and body[key_end - 2 : key_end] == b'"X':
        row = max(0, body.count(b"[", key_end, at) - 2)
        where = f", in row {row} of `X`"
    elif found and key_end > 1 and body[key_end - 2 : key_end] == b'"y':
        row = body.count(b",", key_end, at)
        where = f", in row {row} of `y`"
    advice = (
        "JSON has no NaN or Infinity: write null for a missing value."
        if re.search(rb"(?i)nan|inf", body[max(0, at - 3) : at + 5])
        else "Look there for a stray comma or text, or for a body that is cut short."
    )
    return UnreadableError(
        "invalid_json",
        f"The body stops being JSON at byte {at} (line {line}){where}. {advice}",
        row=row,
        line=line,
    )


def _too_deep() -> RidgelineError:
    return UnreadableError(
        "invalid_json", "The JSON is nested too deeply. No field needs more than 3 levels."
    )
