"""Parquet."""

import pyarrow as pa
import pyarrow.parquet as pq

from service.formats.arrow import reading
from service.formats.hints import Hints
from service.limits import body_too_large, check_shape
from service.runtime.work import claim_memory

MAGIC = b"PAR1"


def open_parquet(file: pa.NativeFile, buffer_size: int = 0) -> pq.ParquetFile:
    """Text stays dictionary-encoded, so one long cell repeated a million times is held once."""
    metadata = pq.read_metadata(file)
    leaves = (metadata.schema.column(at) for at in range(metadata.num_columns))
    texts = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
    return pq.ParquetFile(
        file, metadata=metadata, read_dictionary=texts, buffer_size=buffer_size, pre_buffer=False
    )


def read_parquet(body: pa.Buffer, hints: Hints) -> pa.Table:
    with reading("The Parquet body"):
        file = open_parquet(pa.BufferReader(body))
        groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
        n_rows = sum(group.num_rows for group in groups)
        check_shape(n_rows, file.metadata.num_columns, hints.max_cells)
        if sum(group.total_byte_size for group in groups) > hints.max_bytes:
            raise body_too_large(hints.max_bytes)
        claim_memory(16 * n_rows * file.metadata.num_columns)
        return file.read(flat_columns(file.schema_arrow))


def flat_columns(schema: pa.Schema) -> list[str] | None:
    """The columns to read if some are lists or structs: a row count does not bound those."""
    flat = [
        name for name, kind in zip(schema.names, schema.types, strict=True) if not kind.num_fields
    ]
    return None if len(flat) == len(schema) else flat
