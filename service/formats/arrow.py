"""Arrow record batches as a Table, and the Arrow IPC formats."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa

from service.errors import UnreadableError
from service.formats.header import named_columns
from service.formats.hints import Hints
from service.limits import MAX_CELLS, body_too_large, check_shape
from service.runtime.threads import parallel_map
from service.runtime.work import claim_memory
from service.table import Table

FILE_MAGIC, STREAM_MAGIC = b"ARROW1", b"\xff\xff\xff\xff"

# Columns turn into rows fastest in tiles that stay in cache.
_TILE_CELLS = 1 << 18
_NUMBERS = frozenset(
    pa.type_for_alias(alias).id
    for alias in ("f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1")
)
_CAST_TO_NUMBERS = frozenset(
    {pa.float16().id, pa.null().id}
    | {kind(1).id for kind in (pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256)}
)


def is_numeric(kind: pa.DataType) -> bool:
    return kind.id in _NUMBERS or kind.id in _CAST_TO_NUMBERS


def to_table(source: pa.Table, hints: Hints, decimal_hint: str | None = None) -> Table:
    names = named_columns(source.schema.names)
    check_shape(source.num_rows, len(names))
    kinds, numeric, others = [kind.id for kind in source.schema.types], [], {}
    for at, name in names.items():
        if kinds[at] in _NUMBERS and not hints.wants_text(name):
            numeric.append(at)
        elif kinds[at] in _CAST_TO_NUMBERS:
            # Through text, because a decimal's direct cast is not correctly rounded.
            column = source.column(at)
            column = column.cast(pa.string()) if pa.types.is_decimal(column.type) else column
            source = source.set_column(at, name, column.cast(pa.float64()))
            numeric.append(at)
        else:
            others[name] = source.column(at)
    claim_memory(8 * source.num_rows * len(numeric))
    matrix = np.empty((source.num_rows, len(numeric)))
    if numeric:
        _fill(matrix, source if len(numeric) == source.num_columns else source.select(numeric))
    positions = {names[at]: place for place, at in enumerate(numeric)}
    return Table(list(names.values()), matrix, positions, others, decimal_hint)


def stacked(tables: Iterator[Table], max_rows: int) -> Table:
    """One table from pieces with the same columns, each let go once it is copied."""
    first = next(tables)
    # Rows that stay unused are never touched, and so take no memory.
    matrix, n_rows = (
        np.empty((min(max_rows, MAX_CELLS // max(1, len(first.names))), first.numbers.shape[1])),
        0,
    )
    chunks: dict[str, list[pa.Array]] = {name: [] for name in first.others}
    for table in chain([first], tables):
        check_shape(n_rows + table.n_rows, len(first.names))
        matrix[n_rows : n_rows + table.n_rows] = table.numbers
        n_rows += table.n_rows
        for name, column in table.others.items():
            chunks[name] += column.chunks
    others = {
        name: pa.chunked_array(parts, first.others[name].type) for name, parts in chunks.items()
    }
    return replace(first, numbers=matrix[:n_rows], others=others)


def _fill(matrix: np.ndarray, source: pa.Table) -> None:
    height = max(256, _TILE_CELLS // matrix.shape[1])
    tasks, start = [], 0
    for batch in source.to_batches(4 * height):
        tasks.append((start, batch))
        start += batch.num_rows

    def copy(task: tuple[int, pa.RecordBatch]) -> None:
        first, batch = task
        for offset in range(0, batch.num_rows, height):
            tile = batch.slice(offset, height) if batch.num_rows > height else batch
            by_column = tile.to_tensor(null_to_nan=True, row_major=False).to_numpy()
            matrix[first + offset : first + offset + tile.num_rows] = by_column

    list(parallel_map(copy, tasks, len(tasks) > 1 and matrix.size > _TILE_CELLS))


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Turn the library's complaints, which may quote the input, into one refusal."""
    try:
        yield
    except (pa.ArrowException, OSError, EOFError, UnicodeError, struct.error) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise UnreadableError(
            "unreadable_file",
            f"{what} cannot be read: it is damaged, cut short or in another format.",
        ) from None


def read_arrow(body: pa.Buffer, hints: Hints) -> pa.Table:
    with reading("The Arrow body"):
        sizes = list(decoded_sizes(pa.BufferReader(body)))
        if sum(sizes) > hints.max_bytes:
            raise body_too_large(hints.max_bytes)
        claim_memory(2 * sum(sizes))
        table = open_arrow(pa.BufferReader(body)).read_all()
        check_shape(table.num_rows, table.num_columns, hints.max_cells)
        table.validate(full=True)
        return table


def open_arrow(file: pa.NativeFile) -> pa.RecordBatchStreamReader:
    """The file format is the stream format behind eight bytes of magic."""
    file.seek(8 if file.read_at(6, 0) == FILE_MAGIC else 0)
    return pa.ipc.open_stream(file)


def decoded_sizes(file: pa.NativeFile) -> Iterator[int]:
    """What each batch expands to. The library would allocate it before saying."""
    file.seek(8 if file.read_at(6, 0) == FILE_MAGIC else 0)
    for message in pa.ipc.MessageReader.open_stream(file):
        if message.type not in ("record batch", "dictionary"):
            continue
        metadata, body = memoryview(message.metadata), memoryview(message.body)
        batch = _field(metadata, struct.unpack_from("<I", metadata)[0], 2)
        if message.type == "dictionary":
            batch = _field(metadata, batch, 1)
        buffers, compression = _field(metadata, batch, 2), _field(metadata, batch, 3)
        if not (compression and buffers):
            yield len(body)
            continue
        (count,) = struct.unpack_from("<I", metadata, buffers)
        spans = struct.iter_unpack("<qq", metadata[buffers + 4 : buffers + 4 + 16 * count])
        # Each compressed buffer begins with its full length.
        yield sum(max(size, struct.unpack_from("<q", body, at)[0]) for at, size in spans if size)


def _field(data: memoryview, table: int, number: int) -> int:
    """Where a FlatBuffers table's field points, or 0 if it is not set."""
    slots = table - struct.unpack_from("<i", data, table)[0]
    if 4 + 2 * number >= struct.unpack_from("<H", data, slots)[0]:
        return 0
    offset = struct.unpack_from("<H", data, slots + 4 + 2 * number)[0]
    return int(offset and table + offset + struct.unpack_from("<I", data, table + offset)[0])
