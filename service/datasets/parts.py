"""A table held in Parquet parts, read a batch at a time on this machine or on others."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Protocol, TypeVar
from urllib.parse import unquote

import msgspec
import pyarrow as pa

from service.datasets.locations import open_part
from service.errors import InvalidError, TooLargeError, listed, shown
from service.formats.arrow import is_numeric, reading, to_table
from service.formats.header import named_columns
from service.formats.hints import Hints
from service.formats.parquet import flat_columns, open_parquet
from service.limits import MAX_CELLS, check_shape
from service.runtime.caching import cached_property
from service.runtime.threads import parallel_map
from service.runtime.work import checkpoint, claim_memory
from service.table import Table

Item = TypeVar("Item")
Result = TypeVar("Result")

_BATCH_CELLS = 1 << 20
_TASK_CELLS = 1 << 24


class Mapper(Protocol):
    def __call__(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]: ...


class Part(msgspec.Struct, frozen=True):
    # The path below the dataset's own location; empty if that is the file.
    path: str
    group_rows: list[int]


class Contents(msgspec.Struct, frozen=True):
    """What is known of a stored table without reading it again."""

    parts: list[Part]
    # Each column's name, and whether it is a number, a date or text.
    kinds: dict[str, str]
    gappy: list[str]
    decimal_hint: str | None

    @classmethod
    def of(cls, uri: str, paths: Sequence[str], decimal_hint: str | None) -> "Contents":
        """From the footers. `gappy` is left for a pass over the rows."""
        parts, kinds = [], None
        for path in paths:
            checkpoint()
            with reading(_called(path)), open_part(uri + path) as stream:
                file = open_parquet(stream)
                schema, groups = file.schema_arrow, range(file.num_row_groups)
                parts.append(Part(path, [file.metadata.row_group(at).num_rows for at in groups]))
            check_shape(0, len(schema))
            types = schema.types
            own = {
                name: _kind(types[at])
                for at, name in named_columns(schema.names).items()
                if not types[at].num_fields
            }
            own = dict.fromkeys(_folder_columns(path), "text") | own if "=" in path else own
            kinds = kinds or own
            if different := sorted({name for name, _ in own.items() ^ kinds.items()}):
                raise InvalidError(
                    "parts_differ",
                    f"{_called(path)} differs from the first in the columns {listed(different)}. "
                    "Every part needs the same columns, of the same types.",
                    column=different[0],
                )
        if not kinds or not any(sum(part.group_rows) for part in parts):
            raise InvalidError("empty_table", "There are no Parquet rows at that location.")
        return cls(parts, kinds, [], decimal_hint)

    @property
    def n_rows(self) -> int:
        return sum(sum(part.group_rows) for part in self.parts)


@dataclass(frozen=True)
class _Task:
    """A run of row groups in one part: the unit that a thread or a worker takes."""

    uri: str
    path: str
    groups: list[int]
    first_row: int
    batch_rows: int

    def arrow_batches(self, names: Collection[str]) -> Iterator[pa.Table]:
        """Of exactly `batch_rows` but for the last, whichever columns are read."""
        with reading(_called(self.path)), open_part(self.uri + self.path) as stream:
            file = open_parquet(stream, buffer_size=1 << 16)
            stored = [
                name
                for name in flat_columns(file.schema_arrow) or file.schema_arrow.names
                if name.strip() in names
            ]
            constant = {
                name: value
                for name, value in _folder_columns(self.path).items()
                if name in names and name not in stored
            }
            waiting = None
            for batch in file.iter_batches(self.batch_rows, self.groups, stored, use_threads=False):
                table = pa.Table.from_batches([batch])
                for name, value in constant.items():
                    table = table.append_column(name, pa.repeat(value, batch.num_rows))
                waiting = table if waiting is None else pa.concat_tables([waiting, table])
                if waiting.num_rows >= self.batch_rows:
                    yield waiting.slice(0, self.batch_rows)
                    waiting = (
                        waiting.slice(self.batch_rows)
                        if waiting.num_rows > self.batch_rows
                        else None
                    )
            if waiting is not None:
                yield waiting


@dataclass
class PartsSource:
    uri: str
    contents: Contents
    hints: Hints
    # Raises if the files are no longer the ones that were registered.
    verify: Callable[[], None] = lambda: None
    mapper: Mapper = parallel_map

    @cached_property
    def names(self) -> Sequence[str]:
        return list(self.contents.kinds)

    @property
    def n_rows(self) -> int:
        return self.contents.n_rows

    @cached_property
    def number_names(self) -> Collection[str]:
        kinds = self.contents.kinds
        return {
            name for name in kinds if kinds[name] == "number" and not self.hints.wants_text(name)
        }

    @property
    def gappy(self) -> Collection[str]:
        return self.contents.gappy

    @property
    def decimal_hint(self) -> str | None:
        return self.contents.decimal_hint

    def reduce(
        self,
        names: Sequence[str],
        work: Callable[[Table], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        tables, tasks = partial(_tables, frozenset(names), self.hints, self.contents), self._tasks()
        results = self.mapper(lambda task: reduce(merge, map(work, tables(task))), tasks)
        try:
            return reduce(merge, _with_progress(results, len(tasks)))
        finally:
            self.verify()

    def batches(self, names: Sequence[str]) -> Iterator[Table]:
        """In order, on this machine."""
        for task in self._tasks():
            yield from _tables(frozenset(names), self.hints, self.contents, task)
        self.verify()

    def load(self, names: Sequence[str], reason: str) -> Table:
        wanted = frozenset(names)
        if self.n_rows * len(wanted) > MAX_CELLS:
            raise TooLargeError(
                "cannot_stream",
                f"{reason}, and {self.n_rows:,} rows by {len(wanted):,} columns is past the limit "
                f"of {MAX_CELLS:,} cells in memory. Use fewer rows or columns.",
            )
        claim_memory(16 * self.n_rows * len(wanted))
        batches = [batch for task in self._tasks() for batch in task.arrow_batches(wanted)]
        self.verify()
        with reading("The dataset"):
            whole = pa.concat_tables(batches, promote_options="permissive")
        return to_table(whole, self.hints, self.decimal_hint)

    def _tasks(self) -> list[_Task]:
        width = len(self.names)
        # Each batch makes a columns × columns matrix for each fold, so wide ones must be taller.
        batch_rows = min(1 << 17, max(_BATCH_CELLS, min(8 * width**2, _TASK_CELLS)) // width)
        tasks: list[_Task] = []
        first_row = 0
        for part in self.contents.parts:
            room = 0
            for group, n_rows in enumerate(part.group_rows):
                if not n_rows:
                    continue
                if room <= 0:
                    tasks.append(_Task(self.uri, part.path, [], first_row, batch_rows))
                    room = _TASK_CELLS // width
                tasks[-1].groups.append(group)
                room, first_row = room - n_rows, first_row + n_rows
        return tasks


def survey(uri: str, contents: Contents, hints: Hints) -> Contents:
    """Read every row once, which finds damaged parts now and the columns that have gaps."""
    source = PartsSource(uri, contents, hints)
    gappy = source.reduce(source.names, lambda table: set(table.gappy), lambda a, b: a | b)
    return msgspec.structs.replace(contents, gappy=sorted(gappy))


def _tables(
    names: frozenset[str], hints: Hints, contents: Contents, task: _Task
) -> Iterator[Table]:
    first_row = task.first_row
    for batch in task.arrow_batches(names):
        checkpoint()
        table = to_table(batch, hints, contents.decimal_hint)
        table.first_row = first_row
        yield table
        first_row += table.n_rows


def _with_progress(results: Iterable[Result], count: int) -> Iterator[Result]:
    for done, result in enumerate(results, 1):
        checkpoint(done / count)
        yield result


def _folder_columns(path: str) -> dict[str, str]:
    """Folders named `key=value` hold a column that their files leave out."""
    pairs = (unquote(folder).partition("=") for folder in path.split("/")[:-1] if "=" in folder)
    return {key: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for key, _, value in pairs}


def _kind(kind: pa.DataType) -> str:
    if is_numeric(kind):
        return "number"
    return "date" if pa.types.is_date(kind) or pa.types.is_timestamp(kind) else "text"


def _called(path: str) -> str:
    return f"The part {shown(path.lstrip('/'), 200)}" if path else "The Parquet file"
