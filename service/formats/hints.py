"""What a reader may be told about the table that it is about to read."""

from collections.abc import Collection
from dataclasses import dataclass

from service.caching import cached_property
from service.errors import TooLargeError
from service.limits import MAX_CELLS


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


def expands_too_far(max_bytes: int) -> TooLargeError:
    return TooLargeError(
        "body_too_large",
        f"The body expands past the limit of {max_bytes:,} bytes. Send less, or store a large "
        "table with POST /datasets.",
    )
