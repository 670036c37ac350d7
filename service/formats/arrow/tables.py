"""Arrow's tables as ours, whichever format they came in."""

import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from service.columns.cells import as_mask
from service.errors import UnavailableError, UnreadableError
from service.formats.header import named_columns
from service.formats.hints import Hints
from service.limits import check_shape
from service.runtime.threads import parallel_map
from service.runtime.work import claim_memory
from service.table import Table

BATCH_CELLS = 1 << 20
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


def batch_height(width: int) -> int:
    return max(1, min(1 << 17, BATCH_CELLS // max(width, 1)))


def simplified(source: pa.Table) -> pa.Table:
    """In types that Parquet can hold and `columns` can read.

    Lists and objects lose their values.
    """
    for at, field in enumerate(source.schema):
        if (
            field.type.id not in _NUMBERS
            and (column := _simple(source.column(at), field)) is not None
        ):
            source = source.set_column(at, field.name, column)
    return source


def nested_column(n_rows: int) -> pa.ChunkedArray:
    """Stands in for a column of lists or objects, which is refused only if it is asked for."""
    return pa.chunked_array([pa.nulls(n_rows, pa.list_(pa.null()))])


def _simple(column: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray | None:
    kind, notes = column.type, field.metadata or {}
    if pa.types.is_dictionary(kind):
        if kind.index_type == pa.int32() and kind.value_type == pa.string():
            return None
        chunks = [
            pa.DictionaryArray.from_arrays(
                chunk.indices.cast(pa.int32()), _labels(chunk.dictionary, notes)
            )
            for chunk in column.chunks
        ]
        coded = pa.chunked_array(chunks, chunks[0].type if chunks else pa.string())
        # Text stays coded, so that one long cell repeated a million times is held once.
        is_plain = not chunks or _is_text(coded.type.value_type)
        return coded if is_plain else coded.cast(coded.type.value_type)
    if (
        notes.get(b"ARROW:extension:name") == b"pandas.period"
        and b'"M"' in notes[b"ARROW:extension:metadata"]
    ):
        months = column.fill_null(0).to_numpy().astype("datetime64[M]").astype("datetime64[D]")
        return pa.chunked_array([pa.array(months, mask=as_mask(column.combine_chunks().is_null()))])
    if pa.types.is_string_view(kind):
        claim_memory(sum(_viewed_bytes(chunk) for chunk in column.chunks))
        return column.cast(pa.large_string())
    is_nested = getattr(kind, "storage_type", kind).num_fields > 0
    return nested_column(len(column)) if is_nested else None


def _labels(values: pa.Array, notes: Mapping[bytes, bytes]) -> pa.Array:
    """A dictionary's values, with the bins of pandas' `cut` as it prints them."""
    values = getattr(values, "storage", values)
    if pa.types.is_struct(values.type) and values.type.names == ["left", "right"]:
        form = (
            "[{}, {})" if b'"left"' in notes.get(b"ARROW:extension:metadata", b"") else "({}, {}]"
        )
        return pa.array(
            [each and form.format(*each.values()) for each in values.to_pylist()], pa.string()
        )
    if values.type.num_fields:
        return nested_column(len(values)).chunk(0)
    return values.cast(pa.string()) if _is_text(values.type) else values


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _viewed_bytes(chunk: pa.StringViewArray) -> int:
    """Views can all point at one long text. Each starts with its length."""
    views = np.frombuffer(chunk.buffers()[1] or b"", np.int32)[4 * chunk.offset :: 4]
    return int(views[: len(chunk)].clip(0).sum(dtype=np.int64))


def to_table(source: pa.Table, hints: Hints) -> Table:
    """`source` has been `simplified`."""
    names = named_columns(source.schema.names)
    check_shape(source.num_rows, len(names))
    kept = (
        {name: source.column(at) for at, name in names.items() if hints.keeps(name)}
        if hints.keep
        else {}
    )
    kinds, numeric, others = [kind.id for kind in source.schema.types], [], {}
    for at, name in names.items():
        if kinds[at] in _NUMBERS and not hints.wants_text(name):
            numeric.append(at)
        elif kinds[at] in _CAST_TO_NUMBERS:
            # Through text, because a decimal's direct cast is not correctly rounded.
            column = source.column(at)
            column = column.cast(pa.string()) if pa.types.is_decimal(column.type) else column
            claim_memory(8 * len(column))
            source = source.set_column(at, name, column.cast(pa.float64()))
            numeric.append(at)
        else:
            others[name] = source.column(at)
    claim_memory(8 * source.num_rows * len(numeric))
    matrix = np.empty((source.num_rows, len(numeric)))
    if numeric:
        _fill(matrix, source if len(numeric) == source.num_columns else source.select(numeric))
    positions = {names[at]: place for place, at in enumerate(numeric)}
    return Table(list(names.values()), matrix, positions, others, kept=kept)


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
        if "AWS Error" in str(error):
            raise store_unavailable() from None
        raise UnreadableError(
            "unreadable_file",
            f"{what} cannot be read: it is damaged, cut short or in another format.",
        ) from None


def store_unavailable() -> UnavailableError:
    return UnavailableError(
        "storage_unavailable", "The object store refused or did not answer. Try again shortly."
    )
