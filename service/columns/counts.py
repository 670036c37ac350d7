"""What a column's cells could be, counted so that batches can be merged."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.arrays import Mask
from service.columns import numerals
from service.columns.cells import FALSE_WORDS, TRUE_WORDS, USUALLY_MISSING, Cells, label_of, matches
from service.columns.dates import Dates, DateStyle, compact_days, is_dated
from service.columns.numbers import COMMA_GROUPED, LIMIT, Numbers
from service.limits import MAX_LEVELS
from service.origin import Spelling
from service.runtime.threads import parallel_map
from service.table import Table

# What is counted, by the shapes that count as it.
_SHAPES = {
    "number": numerals.NUMERAL,
    "only .": numerals.POINT,
    "only ,": numerals.COMMA,
    "twofold .": numerals.TWOFOLD_POINT,
    "twofold ,": numerals.TWOFOLD_COMMA,
    "grouped ,": COMMA_GROUPED,
    "digits": numerals.DIGITS,
    "padded": numerals.PADDED,
    "hundreds": numerals.HUNDREDS,
    "limit": LIMIT,
}
# A refusal may have to point at one of these.
_PLACED = ("only", "twofold", "unit", "word")


@dataclass
class CellCounts:
    # Cells by what they can be read as; "unit kg" counts those with a unit, and "unit " the bare.
    tally: Counter[str] = field(default_factory=Counter)
    # For some keys of the tally, the first such row and its text.
    examples: dict[str, tuple[int, str]] = field(default_factory=dict)
    missing_words: set[str] = field(default_factory=set)
    # Every distinct cell, or None once there are more than a category may have.
    labels: set[str] | None = field(default_factory=set)
    # The two-digit years; and the two-digit numbers after a month alone, as in Jan-24.
    short_years: set[int] = field(default_factory=set)
    after_months: set[int] = field(default_factory=set)
    # The first numbers of dates such as 24/01/30.
    leads: set[int] = field(default_factory=set)

    @classmethod
    def of(
        cls, table: Table, name: str, missing_words: frozenset[str], parse: bool
    ) -> "CellCounts":
        column = table.others.get(name)
        if parse and column is None:
            return cls._of_numbers(table, name, missing_words)
        if parse and column is not None and column.type.num_fields:
            return cls(Counter(nested=1))
        if parse and column is not None and is_dated(column):
            present = len(column) - column.null_count
            return cls(Counter(present=present, date=present, dmy=present, mdy=present))
        cells = Cells.of(table, name)
        counts, missing = cells.counts, cells.among(USUALLY_MISSING | missing_words)
        gaps, used = cells.values.filter(missing & (counts > 0)), cells.values.filter(counts > 0)
        found = cls(
            missing_words=set(pc.utf8_lower(gaps).to_pylist()),
            labels=set(used.to_pylist()) if len(used) <= MAX_LEVELS else None,
        )
        found.tally["empty"] = int(counts[cells.among([""])].sum())
        counts = np.where(missing, 0, counts)
        found.tally.update(present=int(counts.sum()), distinct=int((counts > 0).sum()))
        for key, chosen in found._readable_as(cells, counts > 0).items() if parse else ():
            if count := int(counts @ chosen):
                found.tally[key] = count
                if key.startswith(_PLACED) and (first := cells.first(chosen & ~missing)):
                    found.examples[key] = table.first_row + first[0], first[1]
        return found

    @classmethod
    def of_spelling(cls, spelling: Spelling, name: str) -> "CellCounts":
        """As much as is known of a column that its reader turned into numbers."""
        found = cls(missing_words=set(spelling.gap_words.get(name, ())))
        if mark := spelling.marks.get(name):
            found.tally[f"only {mark}"] = 1
            if (row := spelling.twofold.get(name)) is not None:
                found.tally[f"twofold {mark}"] = 1
                found.examples[f"twofold {mark}"] = row, f"1{mark}234"
        return found

    @classmethod
    def _of_numbers(cls, table: Table, name: str, missing_words: frozenset[str]) -> "CellCounts":
        found = cls.of_spelling(table.spelling, name)
        column = table.numbers[:, table.number_names[name]]
        values, n_empty = np.unique(column), int(np.isnan(column).sum())
        values = values[~np.isnan(values) & ~np.isin(values, sentinels(missing_words))]
        found.labels = set(map(label_of, values[:10].tolist())) | ({""} if n_empty else set())
        n_dates = int(np.isfinite(compact_days(values)).sum())
        found.tally.update(present=len(values), number=len(values), compact=n_dates, empty=n_empty)
        return found

    def merged(self, later: "CellCounts") -> "CellCounts":
        labels = None if self.labels is None or later.labels is None else self.labels | later.labels
        return CellCounts(
            self.tally + later.tally,
            later.examples | self.examples,
            self.missing_words | later.missing_words,
            labels if labels is not None and len(labels) <= MAX_LEVELS else None,
            self.short_years | later.short_years,
            self.after_months | later.after_months,
            self.leads | later.leads,
        )

    @property
    def units(self) -> Counter[str]:
        """In the order of their first rows; "" is a number with no unit."""
        keys = sorted(
            (key for key in self.examples if key.startswith("unit ")), key=self.examples.__getitem__
        )
        return Counter({key.removeprefix("unit "): self.tally[key] for key in keys})

    def _readable_as(self, cells: Cells, present: Mask) -> dict[str, Mask]:
        if not matches(cells.values, r"(?i)\d|inf|nan").any():  # So no number, and no date.
            return {"word": np.ones(len(present), bool)} | _as_booleans(cells)
        numbers = Numbers.of(cells.values)
        seen = int(np.bitwise_or.reduce(numbers.shapes))
        readable = {key: numbers.having(shape) for key, shape in _SHAPES.items() if seen & shape}
        is_number = numbers.having(numerals.NUMERAL)
        if numbers.units:
            readable |= {f"unit {unit}": chosen for unit, chosen in numbers.units.items()}
            readable["unit "] = is_number & ~np.any(list(numbers.units.values()), axis=0)
        if seen & numerals.DIGITS:
            readable["compact"] = readable["digits"] & np.isfinite(
                compact_days(numbers.values("."))
            )
            readable["bit"] = cells.among(["0", "1"])
        if is_number[present].all():
            return readable
        dates = Dates(cells.values)
        dmy = dates.days(DateStyle("dmy"))
        mdy = dates.days(DateStyle("mdy")) if dates.has_order else dmy
        self.after_months = dates.numbers_in("year_or_day")
        self.leads = dates.leads_of_short_dates
        self.short_years = dates.numbers_in("year") | self.after_months
        self.tally["minutes"] = int(dates.shows_minutes)
        return (
            readable
            | _as_booleans(cells)
            | {
                "word": ~is_number,
                "date": ~np.isnan(dmy) | ~np.isnan(mdy),
                "dmy": ~np.isnan(dmy),
                "mdy": ~np.isnan(mdy),
                "twofold date": np.abs(dmy - mdy) > 0,
            }
        )


def _as_booleans(cells: Cells) -> dict[str, Mask]:
    if not cells.among(TRUE_WORDS | FALSE_WORDS).any():
        return {}
    return {
        "true": cells.among(TRUE_WORDS),
        "false": cells.among(FALSE_WORDS),
        "letter": cells.among(["t", "f", "y", "n"]),
    }


Counts = dict[str, CellCounts]


def count_cells(
    names: Sequence[str], missing_words: frozenset[str], as_text: Collection[str], table: Table
) -> Counts:
    found = parallel_map(
        lambda name: CellCounts.of(table, name, missing_words, name not in as_text),
        names,
        worthwhile=table.n_rows > 5000,
    )
    return dict(zip(names, found, strict=True))


def merge_counts(left: Counts, right: Counts) -> Counts:
    return {name: left[name].merged(right[name]) for name in left}


@lru_cache(maxsize=64)
def sentinels(missing_words: frozenset[str], of_dates: bool = False) -> tuple[float, ...]:
    """The spellings of missing that are numbers, such as -200, or dates, such as 9999-12-31."""
    if not missing_words:
        return ()
    words = pa.array(missing_words, pa.large_string())
    values = Dates(words).days(DateStyle()) if of_dates else Numbers.of(words).values(".")
    return tuple(values[~np.isnan(values)])
