"""A table held in Parquet parts, read a batch at a time on this machine or on others."""

from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Protocol, TypeVar

import msgspec
import pyarrow as pa

from service.datasets.contents import Contents, folder_columns, part_name
from service.datasets.locations import open_part
from service.errors import TooLargeError
from service.formats.arrow.parquet import open_parquet, page_bytes, row_groups
from service.formats.arrow.tables import BATCH_CELLS, reading, simplified, to_table
from service.formats.hints import Hints
from service.limits import MAX_CELLS
from service.origin import Origin, Spelling
from service.runtime.caching import cached_property
from service.runtime.threads import parallel_map
from service.runtime.work import checkpoint, claim_memory, scoped_map
from service.table import BYTES_A_ROW, Table

Item = TypeVar("Item")
Result = TypeVar("Result")

_TASK_CELLS = 1 << 24


class Mapper(Protocol):
    def __call__(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]: ...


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
        with reading(part_name(self.path)), open_part(self.uri + self.path) as stream:
            file = open_parquet(stream, buffer_size=1 << 16)
            claim_memory(page_bytes(file, self.groups))
            stored = set(map(str.strip, file.schema_arrow.names))
            constant = {
                name: value
                for name, value in folder_columns(self.path).items()
                if name in names and name not in stored
            }
            waiting = None
            for batch in row_groups(file, self.groups, names, self.batch_rows):
                table = simplified(batch)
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
    def spelling(self) -> Spelling:
        return self.contents.spelling or Spelling(self.contents.decimal_hint)

    @property
    def origin(self) -> Origin:
        return self.contents.origin

    def end_batches(self, names: Sequence[str], last: bool = False) -> list[Table]:
        found: list[Table] = []
        for task in self._tasks()[:: -1 if last else 1]:
            with self._explaining(), closing(self._tables(names)(task)) as tables:
                batches = scoped_map(lambda table: table, tables)
                found = [*deque(batches, 2), *found] if last else [*found, next(batches)]
            if sum(table.n_rows for table in found) >= 100:
                break
        return found

    def reduce(
        self,
        names: Sequence[str],
        work: Callable[[Table], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        tables, tasks = self._tables(names), self._tasks()
        results = self.mapper(lambda task: reduce(merge, scoped_map(work, tables(task))), tasks)
        with self._explaining():
            result = reduce(merge, _with_progress(results, len(tasks)))
        self.verify()
        return result

    def batches(self, names: Sequence[str]) -> Iterator[Table]:
        """In order, on this machine."""
        with self._explaining():
            for task in self._tasks():
                for table in scoped_map(lambda table: table, self._tables(names)(task)):
                    table.origin = self.origin
                    yield table
        self.verify()

    def load(self, names: Sequence[str], reason: str) -> Table:
        wanted = frozenset(names)
        if self.n_rows * len(wanted) > MAX_CELLS:
            raise TooLargeError(
                "cannot_stream",
                f"{reason}, and {self.n_rows:,} rows by {len(wanted):,} columns is past the limit "
                f"of {MAX_CELLS:,} cells in memory. Use fewer rows or columns.",
            )
        claim_memory(8 * self.n_rows * len(wanted))
        with self._explaining():
            batches = [
                _without_guesses(batch)
                for task in self._tasks()
                for batch in task.arrow_batches(wanted)
            ]
        self.verify()
        with reading("The dataset"):
            whole = pa.concat_tables(batches, promote_options="permissive")
        return replace(to_table(whole, self.hints), spelling=self.spelling, origin=self.origin)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Whatever goes wrong, the cause may be that the files have changed or gone."""
        try:
            yield
        except Exception:
            self.verify()
            raise

    def _tables(self, names: Sequence[str]) -> Callable[["_Task"], Generator[Table, None, None]]:
        """It may travel to another machine, so it holds only what it needs."""
        return partial(_tables, frozenset(names), self.hints, self.spelling)

    def _tasks(self) -> list[_Task]:
        width = len(self.names)
        # Each batch makes a columns × columns matrix for each fold, so wide ones must be taller.
        batch_rows = min(1 << 17, max(BATCH_CELLS, min(8 * width**2, _TASK_CELLS)) // width)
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
    names: frozenset[str], hints: Hints, spelling: Spelling, task: _Task
) -> Generator[Table, None, None]:
    first_row = task.first_row
    for batch in task.arrow_batches(names):
        checkpoint()
        # Whoever works on the batch makes a few copies of it, and some arrays by row.
        claim_memory(batch.num_rows * (24 * batch.num_columns + BYTES_A_ROW))
        table = to_table(batch, hints)
        table.first_row, table.spelling = first_row, spelling
        yield table
        first_row += table.n_rows


def _without_guesses(batch: pa.Table) -> pa.Table:
    """A part with no value in a column may give it any type, which would not join the others'."""
    for at, column in enumerate(batch.columns):
        if column.null_count == len(column) and not column.type.num_fields:
            batch = batch.set_column(at, batch.column_names[at], pa.nulls(len(column)))
    return batch


def _with_progress(results: Iterable[Result], count: int) -> Iterator[Result]:
    for done, result in enumerate(results, 1):
        checkpoint(done / count)
        yield result
