"""An uploaded file of any size, rewritten as Parquet without holding it in memory."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from service.errors import InvalidError
from service.formats import arrow
from service.formats.csv.reader import Delimited
from service.formats.files import Format, read_file
from service.formats.header import named_columns
from service.formats.hints import Hints
from service.limits import body_too_large
from service.runtime.work import checkpoint
from service.table import Table

_GROUP_BYTES = 32 << 20
# Stored as a number, these would lose something: a code's zeros, an identifier's last digits.
_NOT_JUST_A_NUMBER = r"^0\d|^-?\d{16,}$|[a-df-zA-DF-Z]"
_COULD_GROUP_THOUSANDS = r"^(-?[1-9]\d{0,2}\.\d{3}|-?\d+)$"


def to_parquet(upload: Path, kind: Format, hints: Hints, target: Path) -> str | None:
    """Write `target`, and return the decimal mark that the upload's punctuation suggests."""
    if kind == "parquet":
        upload.replace(target)
        return None
    if kind == "csv":
        file = Delimited.of(lambda: upload.open("rb"), hints)
        numbers = _plain_numbers(file)
        write_parquet((_with_numbers(batch, numbers) for batch in file.batches()), target)
        return file.decimal_hint()
    if kind == "arrow":
        with arrow.reading("The Arrow body"), pa.OSFile(str(upload)) as stream:
            if max(arrow.decoded_sizes(stream), default=0) > hints.max_bytes:
                raise body_too_large(hints.max_bytes)
            write_parquet(map(_validated, arrow.open_arrow(stream)), target)
        return None
    if upload.stat().st_size > hints.max_bytes:
        raise body_too_large(hints.max_bytes)
    write_parquet([as_arrow(read_file(upload.read_bytes(), kind, hints).table)], target)
    return None


def as_arrow(table: Table) -> pa.Table:
    columns = {
        name: pa.array(table.numbers[:, at], from_pandas=True)
        for name, at in table.number_names.items()
    }
    columns |= table.others
    return pa.table({name: columns[name] for name in table.names})


def write_parquet(tables: Iterable[pa.Table], target: Path) -> None:
    groups = _grouped(tables)
    first = next(groups, None)
    if first is None:
        raise InvalidError("empty_table", "The table has no rows.")
    texts = [field.name for field in first.schema if not arrow.is_numeric(field.type)]
    with pq.ParquetWriter(
        target, first.schema, use_dictionary=texts, write_statistics=False
    ) as writer:
        writer.write_table(first)
        del first
        for group in groups:
            writer.write_table(group)


def _grouped(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    waiting, size = [], 0
    for table in tables:
        checkpoint()
        if table.num_rows:
            names = named_columns(table.column_names)
            waiting.append(table.select(list(names)).rename_columns(list(names.values())))
            size += table.get_total_buffer_size()
        if size > _GROUP_BYTES:
            yield pa.concat_tables(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.concat_tables(waiting)


def _validated(batch: pa.RecordBatch) -> pa.Table:
    batch.validate(full=True)
    return pa.Table.from_batches([batch])


def _plain_numbers(file: Delimited) -> set[int]:
    """The columns that are plain numbers in every row. The rest are judged when they are fitted."""
    plain = set(range(len(file.layout.names)))
    dotted, decimal = set(), set()
    for batch in file.batches():
        checkpoint()
        for at in list(plain):
            column = batch.column(at)
            try:
                _as_numbers(column)
            except pa.ArrowInvalid:
                plain.remove(at)
                continue
            if pc.any(pc.match_substring_regex(column, _NOT_JUST_A_NUMBER)).as_py():
                plain.remove(at)
            elif at not in decimal:
                cells = column.filter(pc.match_substring(column, "."))
                dotted.update([at] * bool(len(cells)))
                if pc.all(pc.match_substring_regex(cells, _COULD_GROUP_THOUSANDS)).as_py() is False:
                    decimal.add(at)
    return plain - (dotted - decimal)


def _as_numbers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.equal(column, ""), None, column).cast(pa.float64())


def _with_numbers(batch: pa.Table, numbers: set[int]) -> pa.Table:
    columns = [
        _as_numbers(column) if at in numbers else column for at, column in enumerate(batch.columns)
    ]
    return pa.table(columns, batch.column_names)
