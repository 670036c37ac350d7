"""What a reader may be told about the table that it is about to read."""

from collections.abc import Collection
from dataclasses import dataclass

from service.limits import MAX_CELLS
from service.runtime.caching import cached_property


@dataclass(frozen=True)
class Hints:
    # The most that a compressed body may expand to.
    max_bytes: int
    # Columns that must be there, which tells the header from any lines above it.
    expected: Collection[str] = ()
    # Columns to keep as they are spelled, even if they look like numbers.
    as_text: Collection[str] = ()
    decimal: str | None = None
    sheet: str | None = None

    @property
    def max_cells(self) -> int:
        """For formats that compress, where a cell expands to eight bytes."""
        return min(MAX_CELLS, self.max_bytes // 8)

    @cached_property
    def _text_names(self) -> frozenset[str]:
        return frozenset(name.casefold() for name in self.as_text)

    def wants_text(self, name: str) -> bool:
        return bool(self.as_text) and name.casefold() in self._text_names
