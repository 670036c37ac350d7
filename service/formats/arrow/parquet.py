"""Parquet."""

from collections.abc import Collection, Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from service.formats.arrow.tables import batch_height, nested_column, reading
from service.formats.hints import Hints
from service.limits import body_too_large, check_shape
from service.runtime.work import claim_memory

MAGIC = b"PAR1"

_USUAL_PAGES = 1 << 20


def open_parquet(file: pa.NativeFile, buffer_size: int = 0) -> pq.ParquetFile:
    """Text stays dictionary-encoded, so one long cell repeated a million times is held once."""
    metadata = pq.read_metadata(file)
    leaves = (metadata.schema.column(at) for at in range(metadata.num_columns))
    return pq.ParquetFile(
        file,
        metadata=metadata,
        read_dictionary=[leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"],
        buffer_size=buffer_size,
        pre_buffer=False,
        # Nanoseconds end in the year 2262.
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
    )


def parquet_batches(body: pa.Buffer, hints: Hints, whole: bool) -> Iterator[pa.Table]:
    """At least one. `whole` says that the caller keeps them all, and not just the latest."""
    with reading("The Parquet body"):
        file = open_parquet(pa.BufferReader(body))
        groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
        n_rows, width = sum(group.num_rows for group in groups), file.metadata.num_columns
        check_shape(n_rows, width, hints.max_cells)
        sizes = [group.total_byte_size for group in groups]
        if sum(sizes) > hints.max_bytes:
            raise body_too_large(hints.max_bytes)
        claim_memory(
            page_bytes(file, range(len(groups))) + whole * (sum(sizes) + 12 * n_rows * width)
        )
        if whole or not n_rows:
            flat, nested = _flat_and_nested(file, None)
            yield _with_nested(file.read(flat), nested)
        else:
            yield from row_groups(file, None, None, batch_height(width))


def page_bytes(file: pq.ParquetFile, groups: Iterable[int]) -> int:
    """What decoding holds at once. Pages are small, unless a group was made to expand hugely."""
    held = 0
    for group in map(file.metadata.row_group, groups):
        size = group.total_byte_size
        if size > _USUAL_PAGES:
            chunks = list(map(group.column, range(group.num_columns)))
            size = sum(
                chunk.total_uncompressed_size
                if chunk.total_uncompressed_size > 20 * chunk.total_compressed_size
                else min(chunk.total_uncompressed_size, _USUAL_PAGES)
                for chunk in chunks
            )
        held = max(held, 2 * size)
    return held


def row_groups(
    file: pq.ParquetFile, groups: list[int] | None, names: Collection[str] | None, height: int
) -> Iterator[pa.Table]:
    flat, nested = _flat_and_nested(file, names)
    for batch in file.iter_batches(height, groups, flat, use_threads=False):
        yield _with_nested(pa.Table.from_batches([batch]), nested)


def _flat_and_nested(
    file: pq.ParquetFile, names: Collection[str] | None
) -> tuple[list[str] | None, list[str]]:
    """Lists and structs are never read: a count of rows does not bound them."""
    schema = file.schema_arrow
    nested = [
        name for name, kind in zip(schema.names, schema.types, strict=True) if kind.num_fields
    ]
    if names is None and not nested:
        return None, []
    wanted = [name for name in schema.names if names is None or name.strip() in names]
    return [name for name in wanted if name not in nested], [
        name for name in nested if name in wanted
    ]


def _with_nested(table: pa.Table, names: list[str]) -> pa.Table:
    for name in names:
        table = table.append_column(name, nested_column(table.num_rows))
    return table
