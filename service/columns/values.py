"""Applying readings to a table: its columns become numbers and level codes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from service.arrays import Codes, Floats, Ints, Mask
from service.columns import numerals
from service.columns.cells import FALSE_WORDS, TRUE_WORDS, USUALLY_MISSING, Cells
from service.columns.counts import sentinels
from service.columns.dates import Dates, DateStyle, compact_days, days_of, is_dated
from service.columns.kinds import wrong_unit
from service.columns.levels import LevelIndex
from service.columns.numbers import Numbers
from service.columns.reading import NUMBER, Reading
from service.columns.units import is_currency, unit_key
from service.errors import THIS_ROW, InvalidError, shown
from service.limits import LARGEST_NUMBER
from service.runtime.caching import cached_property
from service.runtime.threads import parallel_map
from service.runtime.work import claim_memory, memory_scope
from service.table import Table


@dataclass(slots=True)
class Values:
    """`matrix[:, columns]` holds the number columns, with NaN for a gap."""

    matrix: Floats
    columns: Ints
    # (rows, categories): the level's position; negative if the level is not known.
    codes: Codes
    # False if no number is missing, which lets the matrix be used where it lies.
    may_have_gaps: bool

    def take(self, rows: Ints) -> "Values":
        """A copy of these rows, with nothing but the feature columns."""
        matrix = self.matrix.take(rows, 0).take(self.columns, 1)
        return Values(matrix, np.arange(matrix.shape[1]), self.codes[rows], self.may_have_gaps)

    def joined(self, later: "Values") -> "Values":
        """For two results of `take`."""
        return Values(
            np.concatenate([self.matrix, later.matrix]),
            self.columns,
            np.concatenate([self.codes, later.codes]),
            self.may_have_gaps or later.may_have_gaps,
        )


@dataclass
class Columns:
    """The feature columns in order. One with no entry in `readings` is plain numbers."""

    names: Sequence[str]
    readings: Mapping[str, Reading] = field(default_factory=dict)
    missing_words: frozenset[str] = frozenset()

    def reading(self, name: str) -> Reading:
        return self.readings.get(name, NUMBER)

    @cached_property
    def categories(self) -> list[str]:
        return [name for name in self.names if self.reading(name).levels] if self.readings else []

    @cached_property
    def numbers(self) -> Sequence[str]:
        return (
            [name for name in self.names if not self.reading(name).levels]
            if self.categories
            else self.names
        )

    @cached_property
    def _has_dates(self) -> bool:
        return any(reading.kind == "date" for reading in self.readings.values())

    @cached_property
    def _indexes(self) -> list[LevelIndex]:
        return [
            LevelIndex(self.reading(name).levels, self.missing_words) for name in self.categories
        ]

    def codes_among(self, name: str, known: Mask) -> Ints:
        """The code that each level of a category would get if only the `known` ones were levels."""
        levels, codes = self.reading(name).levels, np.arange(len(known))
        if not known.all():
            present = codes[known].tolist()
            index = LevelIndex([levels[at] for at in present], self.missing_words)
            found = (index.find(level) for level in compress(levels, ~known))
            codes[~known] = [present[at] if at >= 0 else at for at in found]
        return codes

    def read(self, table: Table, spellings: Mapping[str, Reading] | None = None) -> Values:
        """`spellings` replaces the readings of columns that this table spells its own way."""
        codes = np.empty((table.n_rows, len(self.categories)), dtype=np.int32)
        claim_memory(2 * codes.nbytes)
        for at, name in enumerate(self.categories):
            with memory_scope():
                codes[:, at] = self._indexes[at].codes(Cells.of(table, name))
        positions = list(map(table.number_names.get, self.numbers))
        as_given = (
            None not in positions and not sentinels(self.missing_words) and not self._has_dates
        )
        if as_given:
            gappy = list(filter(table.gappy.__contains__, self.numbers)) if table.gappy else []
            for name in gappy:
                _check_sizes(table, name, table.numbers[:, table.number_names[name]])
            return Values(table.numbers, np.array(positions, dtype=np.int64), codes, bool(gappy))
        claim_memory(16 * table.n_rows * len(self.numbers))
        readings = {**self.readings, **(spellings or {})}
        by_column = np.empty((len(self.numbers), table.n_rows))
        found = parallel_map(
            lambda name: read_numbers(table, name, readings.get(name, NUMBER), self.missing_words),
            self.numbers,
            worthwhile=table.n_rows > 5000,
        )
        for at, numbers in enumerate(found):
            by_column[at] = numbers
        matrix, has_gaps = np.ascontiguousarray(by_column.T), bool(np.isnan(by_column).any())
        return Values(matrix, np.arange(len(self.numbers)), codes, has_gaps)


def read_numbers(
    table: Table, name: str, reading: Reading, missing_words: frozenset[str]
) -> Floats:
    column = table.others.get(name)
    if reading.kind == "identifier":
        return np.full(table.n_rows, np.nan)
    if column is None and reading.kind != "date":
        numbers = np.ascontiguousarray(table.numbers[:, table.number_names[name]])
    elif column is not None and reading.kind == "date" and is_dated(column):
        numbers = days_of(column)
    else:
        numbers = _parsed(table, name, reading, missing_words)
    if reading.kind != "boolean" and (gaps := sentinels(missing_words, reading.kind == "date")):
        numbers = np.where(np.isin(numbers, gaps), np.nan, numbers)
    _check_sizes(table, name, numbers)
    return numbers


def _parsed(table: Table, name: str, reading: Reading, missing_words: frozenset[str]) -> Floats:
    cells = Cells.of(table, name)
    missing = cells.among(USUALLY_MISSING | missing_words)
    if reading.kind == "date":
        values = _days(cells, reading.date_style)
    else:
        numbers = Numbers.of(cells.values)
        values = numbers.values(reading.decimal or ".")
        for unit, chosen in numbers.units.items():
            if not _takes(reading, unit) and (first := cells.first(chosen & ~missing)):
                raise wrong_unit(name, reading.unit, table.first_row + first[0], first[1])
    if reading.kind == "boolean":
        values[cells.among(TRUE_WORDS)], values[cells.among(FALSE_WORDS)] = 1, 0
    if first := cells.first(np.isnan(values) & ~missing):
        spelling = " in that `date_order`" if reading.date_order else ""
        raise InvalidError(
            f"not_a_{reading.kind}",
            f"Column {shown(name)} holds {reading.kind}s, but {shown(first[1], 24)} in {THIS_ROW} "
            f"is not one{spelling}. Correct the cell. When fitting, you can also list it in "
            "`missing_values`, or the column in `categorical`.",
            row=table.first_row + first[0],
            column=name,
        )
    values[missing] = np.nan
    return values[cells.inverse]


def _days(cells: Cells, style: DateStyle) -> Floats:
    scanned = numerals.Numerals(cells.values)
    if not (is_numeral := scanned.shapes & numerals.NUMERAL != 0).any():
        return Dates(cells.values).days(style)
    days = compact_days(scanned.floats())
    days[~is_numeral] = Dates(cells.values.filter(~is_numeral)).days(style)
    return days


def _takes(reading: Reading, unit: str) -> bool:
    """A currency sign changes no number, so a column that had no unit takes any."""
    if reading.unit is not None:
        return unit_key(unit) == unit_key(reading.unit)
    return is_currency(unit) or (unit == "%" and reading.maybe_percent)


def _check_sizes(table: Table, name: str, numbers: Floats) -> None:
    huge = np.abs(numbers) > LARGEST_NUMBER
    if huge.any():
        row = table.first_row + int(huge.argmax())
        raise InvalidError(
            "number_out_of_range",
            f"In {THIS_ROW}, column {shown(name)} is infinite or larger than {LARGEST_NUMBER:g}. "
            "Correct the cell, or rescale the column.",
            row=row,
            column=name,
        )
