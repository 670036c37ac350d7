"""What a reader may be told about the table that it is about to read."""

from collections.abc import Collection
from dataclasses import dataclass

from service.limits import MAX_CELLS
from service.runtime.caching import cached_property
from service.table import folded


@dataclass
class Hints:
    # The most that a compressed body may expand to.
    max_bytes: int
    # Columns that must be there, which tells the header from any lines above it.
    expected: Collection[str] = ()
    # Columns to leave as they are spelled, even if they look like numbers.
    as_text: Collection[str] = ()
    # Columns to hand back beside predictions.
    keep: Collection[str] = ()
    # The columns that will be read, if that is known; and those that will not.
    used: Collection[str] | None = None
    unused: Collection[str] = ()
    sheet: str | None = None
    charset: str | None = None
    # Whether a row with no value, between rows that have one, is a row. A fit has no use for it.
    empty_rows: bool = True

    @property
    def max_cells(self) -> int:
        """For formats that compress, where a cell expands to eight bytes."""
        return min(MAX_CELLS, self.max_bytes // 8)

    def wants_text(self, name: str) -> bool:
        return bool(self.as_text) and folded(name) in self._folded[0]

    def keeps(self, name: str) -> bool:
        return bool(self.keep) and folded(name) in self._folded[1]

    def uses(self, name: str) -> bool:
        key = folded(name)
        return key not in self._folded[2] and (self.used is None or key in self._folded[3])

    @cached_property
    def _folded(self) -> list[set[str]]:
        lists = (self.as_text, self.keep, self.unused, self.used or ())
        return [set(map(folded, names)) for names in lists]
