"""An uploaded file of any size, rewritten as Parquet without holding it in memory."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from service.errors import InvalidError
from service.formats.arrow.ipc import ipc_batches
from service.formats.arrow.tables import batch_height, is_numeric, reading, simplified
from service.formats.csv.reader import CsvFile
from service.formats.files import Format, read_file
from service.formats.header import named_columns
from service.formats.hints import Hints
from service.limits import body_too_large, check_shape
from service.origin import Origin, Spelling
from service.runtime.work import checkpoint, claim_memory, memory_scope
from service.table import Table

_GROUP_BYTES = 32 << 20
# Enough to place errors in any but a very irregular file, and little to store.
_LINE_RUNS = 20_000


def to_parquet(upload: Path, kind: Format, hints: Hints, target: Path) -> tuple[Spelling, Origin]:
    if kind == "csv":
        return CsvFile(lambda: upload.open("rb"), hints).read(partial(write_tables, target=target))
    if kind == "parquet":
        upload.replace(target)
    elif kind == "arrow":
        with reading("The Arrow body"), pa.OSFile(str(upload)) as file:
            _write(_simplified(ipc_batches(file, hints.max_bytes, whole=False), hints), target)
    elif (size := upload.stat().st_size) > hints.max_bytes:
        raise body_too_large(hints.max_bytes)
    else:
        claim_memory(size)
        return write_tables([read_file(upload.read_bytes(), kind, hints)], target)
    return Spelling(), Origin()


def write_tables(tables: Iterable[Table], target: Path) -> tuple[Spelling, Origin]:
    notes: list[tuple[Spelling, Origin]] = []

    def as_arrow(table: Table) -> pa.Table:
        spelling, origin = table.spelling, table.origin
        if notes:
            spelling, origin = notes[0][0].joined(spelling), origin.after(notes[0][1])
        notes[:] = [(spelling, origin.shortened(_LINE_RUNS))]
        by_column = np.ascontiguousarray(table.numbers.T)
        columns = {
            name: pa.array(by_column[at], from_pandas=True)
            for name, at in table.number_names.items()
        }
        columns |= table.others
        return pa.table({name: columns[name] for name in table.names})

    _write(map(as_arrow, tables), target)
    return notes[0]


def _simplified(batches: Iterable[pa.Table], hints: Hints) -> Iterator[pa.Table]:
    for batch in batches:
        # Nulls take no bytes, so a tiny batch can claim any number of them.
        check_shape(batch.num_rows, batch.num_columns, hints.max_cells)
        names, height = named_columns(batch.column_names), batch_height(batch.num_columns)
        batch = batch.select(list(names)).rename_columns(list(names.values()))
        for start in range(0, batch.num_rows, height):
            with memory_scope():
                simple = simplified(batch.slice(start, height))
            yield simple


def _write(tables: Iterable[pa.Table], target: Path) -> None:
    groups = _grouped(tables)
    first = next(groups, None)
    if first is None:
        raise InvalidError("empty_table", "The table has no rows.")
    texts = [field.name for field in first.schema if not is_numeric(field.type)]
    options = {"use_dictionary": texts, "write_statistics": False, "write_page_checksum": True}
    with pq.ParquetWriter(target, first.schema, **options) as writer:
        writer.write_table(first)
        del first
        for group in groups:
            writer.write_table(group)


def _grouped(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    waiting, size, claimed = [], 0, 0
    for table in tables:
        checkpoint()
        if table.num_rows:
            waiting.append(table)
            size += max(table.nbytes, 8 * table.num_rows * table.num_columns)
            claim_memory(2 * max(0, size - claimed))
            claimed = max(size, claimed)
        if size > _GROUP_BYTES:
            yield pa.concat_tables(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.concat_tables(waiting)
