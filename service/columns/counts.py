"""What a text column's cells could be, counted so that batches can be merged."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.columns.cells import FALSE_WORDS, TRUE_WORDS, USUALLY_MISSING, Cells, matches
from service.columns.dates import parse_dates
from service.columns.numbers import parse_numbers, undressed
from service.limits import MAX_LEVELS
from service.table import Table


@dataclass
class CellCounts:
    """`tally` counts cells by what they can be read as; `doubts` has a row for each doubt."""

    tally: Counter[str] = field(default_factory=Counter)
    doubts: dict[str, int] = field(default_factory=dict)
    missing_words: set[str] = field(default_factory=set)
    # Every distinct cell, or None once there are more than a category may have.
    labels: set[str] | None = field(default_factory=set)

    @classmethod
    def of(
        cls, table: Table, name: str, missing_words: frozenset[str], parse: bool
    ) -> "CellCounts":
        column = table.others.get(name)
        if parse and column is not None and is_dated(column):
            present = len(column) - column.null_count
            return cls(Counter(present=present, date=present, dmy=present, mdy=present))
        cells = Cells.of(table, name)
        counts = cells.counts
        missing = cells.among(USUALLY_MISSING | missing_words)
        cell_counts = cls(
            missing_words=set(
                pc.utf8_lower(cells.values.filter(missing & (counts > 0))).to_pylist()
            )
        )
        used = cells.values.filter(counts > 0)
        cell_counts.labels = set(used.to_pylist()) if len(used) <= MAX_LEVELS else None
        counts = np.where(missing, 0, counts)
        cell_counts.tally.update(present=int(counts.sum()), distinct=int((counts > 0).sum()))
        if parse:
            for key, chosen in _readable_as(cells, counts > 0).items():
                cell_counts.tally[key] = int(counts[chosen].sum())
                if key.startswith("doubt") and cell_counts.tally[key]:
                    row = cells.first_row(chosen & ~missing) or 0
                    cell_counts.doubts[key] = table.first_row + row
        return cell_counts

    def merged(self, later: "CellCounts") -> "CellCounts":
        labels = None if self.labels is None or later.labels is None else self.labels | later.labels
        return CellCounts(
            self.tally + later.tally,
            later.doubts | self.doubts,
            self.missing_words | later.missing_words,
            labels if labels is not None and len(labels) <= MAX_LEVELS else None,
        )


def is_dated(column: pa.ChunkedArray) -> bool:
    kinds = (pa.types.is_timestamp, pa.types.is_date, pa.types.is_duration)
    return any(is_kind(column.type) for is_kind in kinds)


def _readable_as(cells: Cells, present: np.ndarray) -> dict[str, np.ndarray]:
    bare = undressed(cells.values)
    point = parse_numbers(bare, ".")
    has_comma = matches(bare, ",")
    # With no comma, only a cell like 1.234 can read differently.
    twofold = has_comma | matches(bare, r"^[-+]?\d{1,3}(\.\d\d\d?)+(e-2)?$")
    comma = np.where(matches(bare, r"\."), np.nan, point)
    comma[twofold] = parse_numbers(bare.filter(twofold), ",")
    by_point, by_comma = ~np.isnan(point), ~np.isnan(comma)
    differs = by_point & by_comma & (point != comma)
    readable = {
        "number": by_point | by_comma,
        "only .": by_point & ~by_comma,
        "only ,": by_comma & ~by_point,
        "with ,": has_comma & (by_point | by_comma),
        "doubt .": differs & ~has_comma,
        "doubt ,": differs & has_comma,
        "hundreds": matches(cells.values, r"^[1-9]\d\d$"),
        "padded": matches(cells.values, r"^0\d+$"),
        "digits": matches(cells.values, r"^\d+$"),
    }
    if not readable["number"][present].all():
        dmy, mdy = parse_dates(cells.values, "dmy"), parse_dates(cells.values, "mdy")
        readable |= {
            "true": cells.among(TRUE_WORDS),
            "false": cells.among(FALSE_WORDS),
            "bit": cells.among(["0", "1"]),
            "letter": cells.among(["t", "f", "y", "n"]),
            "date": ~np.isnan(dmy) | ~np.isnan(mdy),
            "dmy": ~np.isnan(dmy),
            "mdy": ~np.isnan(mdy),
            "doubt date": np.abs(dmy - mdy) > 0,
        }
    return readable
