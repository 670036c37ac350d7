"""The table that every format becomes, and the sources that hand tables out in batches."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeVar
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from ridgeline.limits import MAX_NAME_LENGTH
from service.arrays import Floats, Ints
from service.errors import InvalidError, listed, shown, suggestion
from service.limits import LARGEST_NUMBER
from service.origin import Origin, Spelling
from service.runtime.kernels import INDEX, MATRIX, kernel
from service.runtime.threads import CORES, parallel_map

Result = TypeVar("Result")

# What a fit keeps for each row beside its cells: the target, weight, fold, place and the like.
BYTES_A_ROW = 120


class Source(Protocol):
    """Rows that can be visited batch by batch, wherever they are."""

    @property
    def names(self) -> Sequence[str]: ...

    @property
    def n_rows(self) -> int: ...

    @property
    def number_names(self) -> Collection[str]:
        """The columns that arrive as numbers; the others need reading."""

    @property
    def gappy(self) -> Collection[str]:
        """The number columns that have a missing value somewhere."""

    @property
    def spelling(self) -> Spelling: ...

    @property
    def origin(self) -> Origin: ...

    def end_batches(self, names: Sequence[str], last: bool = False) -> list["Table"]:
        """The first batches, or the last, in order: enough to hold a hundred rows."""

    def reduce(
        self,
        names: Sequence[str],
        work: Callable[["Table"], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        """Merge, in order, the results of `work` on each batch of at least these columns."""

    def load(self, names: Sequence[str], reason: str) -> "Table":
        """All rows at once, or a refusal that gives `reason` if they do not fit."""


@dataclass
class Table:
    """Named columns in memory. Numbers share one row-major matrix, where NaN is missing."""

    names: Sequence[str]
    numbers: Floats
    number_names: dict[str, int]
    others: dict[str, pa.ChunkedArray] = field(default_factory=dict)
    spelling: Spelling = field(default_factory=Spelling)
    origin: Origin = field(default_factory=Origin)
    first_row: int = 0
    # Columns as they came, to be handed back beside predictions.
    kept: dict[str, pa.ChunkedArray] = field(default_factory=dict)
    _gappy: Collection[str] | None = field(default=None, init=False)

    @classmethod
    def of_matrix(cls, names: Sequence[str], matrix: Floats) -> "Table":
        positions = dict(zip(names, range(len(names)), strict=True))
        if len(positions) < len(names):
            check_names(names)
        return cls(names, np.ascontiguousarray(matrix, dtype=np.float64), positions)

    @property
    def n_rows(self) -> int:
        return len(self.numbers)

    @property
    def gappy(self) -> Collection[str]:
        """Columns that are not finite throughout. An infinity is refused when it is read."""
        if self._gappy is None:
            if self.numbers.size < 1000 and np.vdot(self.numbers, self.numbers) < LARGEST_NUMBER:
                return ()  # Quicker than the kernel, for a row or two.
            if self.numbers.size < 500_000:
                sizes, fine = _sum_of_sizes(self.numbers)
            else:
                parts = list(parallel_map(_sum_of_sizes, np.array_split(self.numbers, CORES)))
                sizes, fine = (
                    np.sum([part[0] for part in parts], axis=0),
                    all(part[1] for part in parts),
                )
            suspect = [] if fine else (~(sizes < LARGEST_NUMBER)).tolist()
            self._gappy = (
                () if fine else {name for name, at in self.number_names.items() if suspect[at]}
            )
        return self._gappy

    def renamed(self, wanted: Sequence[str]) -> "Table":
        """The table with these columns under these names, whatever their letter case here."""
        found = wanted if wanted is self.names else find_columns(wanted, self.names)
        if found == wanted:
            return self
        pairs = list(zip(wanted, found, strict=True))
        numbers = {new: self.number_names[old] for new, old in pairs if old in self.number_names}
        others = {new: self.others[old] for new, old in pairs if old in self.others}
        spelling = self.spelling.renamed(dict(zip(found, wanted, strict=True)))
        return replace(self, names=wanted, number_names=numbers, others=others, spelling=spelling)

    def batches(self, height: int) -> Iterator["Table"]:
        if self.n_rows <= height:
            yield self
            return
        for start in range(0, self.n_rows, height):
            rows = slice(start, start + height)
            yield replace(
                self,
                numbers=self.numbers[rows],
                others={name: column[rows] for name, column in self.others.items()},
                kept={name: column[rows] for name, column in self.kept.items()},
                first_row=self.first_row + start,
            )

    def end_batches(self, names: Sequence[str], last: bool = False) -> list["Table"]:
        return [self]

    def reduce(
        self,
        names: Sequence[str],
        work: Callable[["Table"], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        return work(self)

    def load(self, names: Sequence[str], reason: str) -> "Table":
        return self


def check_names(names: Sequence[str], of: str = "column") -> None:
    if max(map(len, names), default=0) > MAX_NAME_LENGTH:
        raise InvalidError(
            "invalid_header", f"A {of}'s name is longer than {MAX_NAME_LENGTH:,} characters."
        )
    if len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        raise InvalidError(
            "duplicate_column",
            f"The name {shown(name)} is on more than one {of}. Give each column its own name.",
            column=name,
        )


def find_columns(wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    """Each wanted name as the table spells it: exactly, or else uniquely in another case."""
    present = set(names)
    if present.issuperset(wanted):
        return list(wanted)
    spellings: dict[str, list[str]] = {}
    asked_for = set(wanted)
    for name in names:
        if name not in asked_for:
            spellings.setdefault(folded(name), []).append(name)
    found = []
    for at, name in enumerate(wanted):
        matches = [name] if name in present else spellings.pop(folded(name), [])
        if len(matches) > 1:
            raise InvalidError(
                "ambiguous_column",
                f"{shown(name)} could be any of {listed(matches)}. Use the exact spelling.",
                column=name,
            )
        if not matches:
            hint = suggestion(name, (other for other in names if other not in asked_for))
            later = (each for each in wanted[at + 1 :] if each not in present)
            if others := listed(each for each in later if folded(each) not in spellings):
                hint += f" It also lacks {others}."
            raise InvalidError(
                "missing_column", f"The table has no column {shown(name)}.{hint}", column=name
            )
        found.append(matches[0])
    return found


def folded(name: str) -> str:
    """A name without its letter case, and with any run of spaces or line breaks as one space."""
    return normalize("NFC", " ".join(name.split()).casefold())


def all_folded(names: Iterable[str]) -> list[str]:
    """For names that are already trimmed. One call is far quicker than thousands."""
    return folded("\0".join(names)).split("\0")


@kernel(MATRIX, reorder=True)
def _sum_of_sizes(matrix: Floats) -> tuple[Floats, bool]:
    sizes = np.zeros(matrix.shape[1])
    for i in range(len(matrix)):
        for j in range(len(sizes)):
            sizes[j] += abs(matrix[i, j])
    return sizes, sizes.sum() < LARGEST_NUMBER


@kernel(MATRIX, INDEX, reorder=True)
def column_ranges(matrix: Floats, rows: Ints) -> tuple[Floats, Floats]:
    """The least and greatest value of each column in these rows, passing over NaN."""
    low = np.full(matrix.shape[1], np.inf)
    high = np.full(matrix.shape[1], -np.inf)
    last = len(rows) - 1
    for at in range(0, len(rows), 4):  # Four rows at a time, to spare loads and stores.
        a, b, c, d = (
            rows[at],
            rows[min(at + 1, last)],
            rows[min(at + 2, last)],
            rows[min(at + 3, last)],
        )
        for j in range(matrix.shape[1]):
            least, most = low[j], high[j]
            for value in (matrix[a, j], matrix[b, j], matrix[c, j], matrix[d, j]):
                least = value if value < least else least
                most = value if value > most else most
            low[j], high[j] = least, most
    return low, high
