"""From column values to the terms of a linear model.

Terms are laid out as: plain columns, powers, feature maps, gap indicators, then levels.
"""

from itertools import pairwise

import msgspec
import numpy as np

from service.arrays import Floats, Ints
from service.columns.levels import MISSING
from service.columns.values import Columns, Values
from service.features.maps import FeatureMap
from service.features.powers import Powers, monomial_name
from service.runtime.caching import cached_property
from service.solver.rows import Rows

MISSING_LABEL = "(missing)"
# Rows to predict have neither targets nor weights.
_NONE = np.zeros(0)


class Encoder(msgspec.Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """Columns are counted among the number columns, or among the categories."""

    # What a gap in each number column is filled with.
    fill: Floats
    plain: Ints
    powers: Powers | None
    maps: list[FeatureMap]
    gaps: Ints
    # How many level terms each category has; empty in the constant model.
    level_counts: list[int]

    @cached_property
    def n_dense(self) -> int:
        n_powers = len(self.powers.monomials) if self.powers else 0
        return len(self.plain) + n_powers + sum(each.width for each in self.maps) + len(self.gaps)

    @cached_property
    def n_terms(self) -> int:
        return self.n_dense + sum(self.level_counts)

    @cached_property
    def level_spans(self) -> list[slice]:
        starts = np.cumsum([self.n_dense, *self.level_counts]).tolist()
        return [slice(start, stop) for start, stop in pairwise(starts)]

    @cached_property
    def floors(self) -> Floats:
        """For each term and then the target, the spread below which it is only rounding."""
        derived = [*(self.powers.floors() if self.powers else ())]
        derived += [each.floor for each in self.maps for _ in range(each.width)]
        floors = np.zeros(self.n_terms + 1)
        floors[len(self.plain) : len(self.plain) + len(derived)] = derived
        return floors

    @property
    def gap_terms(self) -> Ints:
        return np.arange(self.n_dense - len(self.gaps), self.n_dense)

    @property
    def is_linear(self) -> bool:
        return self.powers is None and not self.maps

    def encode(
        self, values: Values, index: Ints, y: Floats = _NONE, weights: Floats = _NONE,
        exact: bool = False,
    ) -> Rows:  # fmt: skip
        """The terms of these rows. Plain columns with no gaps are used where they lie."""
        if self.level_counts:
            known = values.codes[index]
            starts = np.array([span.start for span in self.level_spans], dtype=np.int32)
            codes = np.where(known < 0, known, known + starts)
        else:
            codes = np.empty((len(index), 0), dtype=np.int32)
        if self.is_linear and not values.may_have_gaps and not len(self.gaps):
            columns = values.columns[self.plain]
            return Rows(values.matrix, index, columns, codes, self.n_terms, y, weights)
        numbers = values.matrix.take(index, 0).take(values.columns, 1)
        holes = np.isnan(numbers)
        np.copyto(numbers, self.fill, where=holes)
        matrix = np.empty((len(index), self.n_dense))
        first, last = len(self.plain), self.n_dense - len(self.gaps)
        matrix[:, :first], matrix[:, last:] = numbers.take(self.plain, 1), holes.take(self.gaps, 1)
        rounding = np.zeros_like(matrix) if exact and self.powers else None
        if not self.is_linear:
            derived, lost = self._derive(
                np.ascontiguousarray(numbers.T), last - first, rounding is not None
            )
            matrix[:, first:last] = derived.T
            if rounding is not None and lost is not None:
                rounding[:, first:last] = lost.T
        index, columns = np.arange(len(index)), np.arange(self.n_dense)
        return Rows(matrix, index, columns, codes, self.n_terms, y, weights, rounding)

    def _derive(self, by_column: Floats, count: int, exact: bool) -> tuple[Floats, Floats | None]:
        derived = np.empty((count, by_column.shape[1]))
        lost = np.zeros_like(derived) if exact else None
        # An overflow becomes an infinity, which the caller refuses.
        with np.errstate(over="ignore", invalid="ignore"):
            if self.powers:
                self.powers.apply(by_column, derived, lost)
            at = len(self.powers.monomials) if self.powers else 0
            for each in self.maps:
                derived[at : at + each.width] = each.apply(by_column[each.column])
                at += each.width
        return derived, lost

    def term_names(self, columns: Columns) -> list[str]:
        numbers = columns.numbers
        names = [numbers[column] for column in self.plain.tolist()]
        names += [
            monomial_name(each, numbers) for each in (self.powers.monomials if self.powers else ())
        ]
        for each in self.maps:
            names += each.names(numbers[each.column])
        names += [f"{numbers[column]}={MISSING_LABEL}" for column in self.gaps.tolist()]
        for name in columns.categories[: len(self.level_counts)]:
            levels = columns.reading(name).levels
            names += [f"{name}={MISSING_LABEL if level == MISSING else level}" for level in levels]
        return names

    def term_sources(self, columns: Columns) -> list[tuple[str, ...]]:
        """The columns that each term is made of, with repeats in a power."""
        numbers = columns.numbers
        parts: list[tuple[int, ...]] = [(column,) for column in self.plain.tolist()]
        parts += self.powers.monomials if self.powers else []
        parts += [(each.column,) for each in self.maps for _ in range(each.width)]
        parts += [(column,) for column in self.gaps.tolist()]
        sources = [tuple(numbers[column] for column in part) for part in parts]
        for name, count in zip(columns.categories, self.level_counts, strict=False):
            sources += [(name,)] * count
        return sources

    def display_order(self, columns: Columns) -> Ints:
        """The terms grouped by their first column, in the table's order."""
        if self.n_terms == len(self.plain):
            return np.arange(self.n_terms)
        position = {name: at for at, name in enumerate(columns.names)}
        return np.argsort([position[term[0]] for term in self.term_sources(columns)], kind="stable")
