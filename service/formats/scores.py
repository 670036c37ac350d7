"""Predictions as CSV, Arrow or JSON, written a batch at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Any, Literal, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from service.arrays import Ints
from service.columns import numerals
from service.columns.dates import clock
from service.errors import InvalidError, shown
from service.formats.arrow.tables import is_numeric
from service.model.flags import FLAG_CODES
from service.model.prediction import Predictions
from service.runtime.work import claim_memory

Stored = TypeVar("Stored")
ReplyFormat = Literal["json", "csv", "arrow"]

# Our headings start with a word of ours, so that a column's name cannot open a formula.
CONTRIBUTION = "contribution:"
FLAG_TEXTS = [
    " ".join(code for bit, code in enumerate(FLAG_CODES) if mask >> bit & 1)
    for mask in range(1 << len(FLAG_CODES))
]
_STEP = 2048
_END_OF_ARROW = b"\xff\xff\xff\xff\0\0\0\0"


@dataclass(slots=True)
class Encoded:
    """One batch's bytes, by the place in the reply that they belong to.

    CSV and Arrow have one place. JSON has one for each array, known by its path of keys.
    """

    head: bytes
    parts: dict[tuple[str, ...], bytes]


@dataclass(frozen=True)
class CsvStyle:
    """For a reply that should look like the file that it is about."""

    # For the kept columns, in place of their own names.
    headings: Sequence[str] = ()
    delimiter: str = ","
    decimal: str = "."


def score_columns(
    found: Predictions, names: Sequence[str], baseline: float
) -> dict[str, np.ndarray]:
    columns = {"prediction": found.values}
    if found.bounds is not None:
        columns["lower"], columns["upper"] = found.bounds
    if found.contributions is not None:
        columns["baseline"] = np.full(len(found.values), baseline)
        columns |= {
            CONTRIBUTION + name: row for name, row in zip(names, found.contributions, strict=True)
        }
    return columns


def encode(
    form: ReplyFormat,
    scores: dict[str, np.ndarray],
    flags: Ints,
    kept: dict[str, pa.ChunkedArray],
    style: CsvStyle,
) -> Encoded:
    """`flags` has a bit for each of FLAG_CODES in each row."""
    kept = {name: _plain(name, column) for name, column in kept.items()} if kept else kept
    if form == "json":
        parts: dict[tuple[str, ...], bytes] = {}
        for name, column in kept.items():
            parts["kept", name] = msgspec.json.encode(_listed(column))[1:-1]
        for name, values in scores.items():
            if name != "baseline":
                parts[_path(name)] = _json_items(values)
        return Encoded(b"", parts)
    for name in kept.keys() & {*scores, "flags"}:
        raise InvalidError(
            "invalid_option",
            f"The reply has its own column {shown(name)}, so that one cannot be kept.",
            column=name,
        )
    if form == "csv":
        headings = _defused(pa.array(list(kept), pa.large_string())).to_pylist()
        kept = dict(zip(headings, map(_as_cells, kept.values()), strict=True))
        if style.decimal != ".":
            scores = {
                name: pc.replace_substring(pa.array(values).cast(pa.string()), ".", style.decimal)
                for name, values in scores.items()
            }
    batch = pa.record_batch(kept | scores | {"flags": pa.array(FLAG_TEXTS).take(flags)})
    if form == "arrow":
        return Encoded(batch.schema.serialize().to_pybytes(), {(): batch.serialize().to_pybytes()})
    return Encoded(_as_csv(batch[:0], True, style), {(): _as_csv(batch, False, style)})


def assemble(
    form: ReplyFormat,
    head: bytes,
    parts: Mapping[tuple[str, ...], Sequence[Stored]],
    heading: dict[str, Any],
) -> list[bytes | Stored]:
    """The reply in order.

    `parts` stands for each place's bytes, and `heading` has JSON's other fields.
    """
    if form != "json":
        return [head, *parts.get((), ()), _END_OF_ARROW * (form == "arrow")]
    reply: list[bytes | Stored] = [msgspec.json.encode(heading)[:-1]]
    group: tuple[str, ...] = ()
    for path, pieces in parts.items():
        opening = b","
        if path[:-1] != group:
            opening, group = b"}," if group else b",", path[:-1]
            opening += b'"%b":{' % group[0].encode() if group else b""
        reply.append(opening + msgspec.json.encode(path[-1]) + b":[")
        for at, piece in enumerate(pieces):
            reply += [b",", piece] if at else [piece]
        reply.append(b"]")
    return [*reply, b"}}" if group else b"}"]


def _json_items(values: np.ndarray) -> bytes:
    """In short steps, because each holds the interpreter while one-row predictions wait."""
    if len(values) <= _STEP:
        return msgspec.json.encode(values.tolist())[1:-1]
    return b",".join([_json_items(values[at : at + _STEP]) for at in range(0, len(values), _STEP)])


def _path(column: str) -> tuple[str, ...]:
    if column.startswith(CONTRIBUTION):
        return "contributions", column.removeprefix(CONTRIBUTION)
    return ("predictions" if column == "prediction" else column,)


def _plain(name: str, column: pa.ChunkedArray) -> pa.Array:
    """In a type that every reply can hold, and that is the same in every batch."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        lengths = (
            pc.binary_length(chunk.dictionary).take(chunk.indices) for chunk in column.chunks
        )
        claim_memory(4 * sum(pc.sum(each).as_py() or 0 for each in lengths))
        kind = kind.value_type
    is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind)
    if not (is_text or is_numeric(kind) or pa.types.is_boolean(kind) or pa.types.is_temporal(kind)):
        raise InvalidError(
            "unsupported_column",
            f"Column {shown(name)} holds lists, objects or bytes, which cannot be kept.",
            column=name,
        )
    return column.cast(pa.large_string() if is_text else kind).combine_chunks()


def _listed(column: pa.Array) -> list[Any]:
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.string())
    values: list[Any] = column.to_pylist()
    if pa.types.is_floating(column.type):  # A key that was stored as a float is 17, and not 17.0.
        return [
            int(each) if each is not None and each.is_integer() and abs(each) <= 2**53 else each
            for each in values
        ]
    return values


def _as_cells(column: pa.Array) -> pa.Array:
    """As a spreadsheet shows them, where Arrow would write an exponent or count microseconds."""
    kind = column.type
    if pa.types.is_floating(kind):
        numbers = column.to_numpy(zero_copy_only=False)
        is_long = (
            (np.abs(numbers) >= 1e9) & (np.abs(numbers) <= 2**53) & (numbers == np.floor(numbers))
        )
        if is_long.any():
            whole = pa.array(np.where(is_long, numbers, 0).astype(np.int64)).cast(pa.string())
            return pc.if_else(is_long, whole, column.cast(pa.string()))
    if pa.types.is_duration(kind):
        lengths = column.cast(pa.duration("us"), safe=False).cast(pa.int64()).to_pylist()
        return pa.array(
            [None if each is None else clock(each / 1e6) for each in lengths], pa.string()
        )
    if pa.types.is_time(kind) or pa.types.is_timestamp(kind):
        return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+$", "")
    return _defused(column)


def _defused(column: pa.Array) -> pa.Array:
    """With an apostrophe before any text that a spreadsheet would run as a formula."""
    if not pa.types.is_large_string(column.type):
        return column
    is_formula = pc.and_(
        pc.match_substring_regex(column, r"^(\s*[=+@-]|[\t\r])"),
        numerals.shapes_of(column) == numerals.WORD,
    )
    is_amount = pc.match_substring_regex(column, r"^-([€$£]?\d[\d.,]*\p{Zs}?[%€$£]?)?$")
    is_formula = pc.and_not(is_formula, is_amount)
    return pc.if_else(is_formula, pc.utf8_replace_slice(column, 0, 0, "'"), column)


def _as_csv(batch: pa.RecordBatch, header: bool, style: CsvStyle) -> bytes:
    sink = BytesIO()
    csv.write_csv(batch, sink, csv.WriteOptions(include_header=header, delimiter=style.delimiter))
    return sink.getvalue()
