"""From column values to the terms of a linear model.

Terms are laid out as: plain columns, powers, feature maps, crosses, gap indicators, then levels.
"""

from collections import Counter
from functools import reduce
from itertools import accumulate, chain, compress, pairwise, product

import msgspec
import numpy as np

from service.arrays import Floats, Ints
from service.columns.levels import MISSING
from service.columns.values import Columns, Values
from service.features.crosses import Cross
from service.features.maps import FeatureMap
from service.features.offsets import Offset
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
    crosses: list[Cross] = msgspec.field(default_factory=list)
    offsets: list[Offset] = msgspec.field(default_factory=list)

    @cached_property
    def map_spans(self) -> list[slice]:
        first = len(self.plain) + (len(self.powers.monomials) if self.powers else 0)
        starts = accumulate((each.width for each in self.maps), initial=first)
        return [slice(start, stop) for start, stop in pairwise(starts)]

    @cached_property
    def cross_span(self) -> slice:
        n_powers = len(self.powers.monomials) if self.powers else 0
        start = len(self.plain) + n_powers + sum(each.width for each in self.maps)
        widths = (
            self.width_in_cross(each.first) * self.width_in_cross(each.second)
            for each in self.crosses
        )
        return slice(start, start + sum(widths))

    @cached_property
    def cross_factors(self) -> Ints:
        """(cross terms, 2): the two terms that each is the product of."""
        pairs = (product(self._own(each.first), self._own(each.second)) for each in self.crosses)
        return np.array(list(chain(*pairs)), dtype=np.int64).reshape(-1, 2)

    @cached_property
    def cross_centres(self) -> Floats:
        """(cross terms, 2): what is taken from each of those first."""
        centres = [(each.first_centre, each.second_centre) for each in self.crosses]
        counts = [
            self.width_in_cross(each.first) * self.width_in_cross(each.second)
            for each in self.crosses
        ]
        return np.repeat(np.reshape(centres, (-1, 2)), counts, axis=0)

    def _own(self, column: int) -> list[int]:
        """A column's terms in a cross: its levels, itself, or else those of its maps."""
        if column in self.plain:
            return [int(np.searchsorted(self.plain, column))]
        if column >= len(self.fill):
            spans = [self.level_spans[column - len(self.fill)]]
        else:
            spans = list(compress(self.map_spans, (each.column == column for each in self.maps)))
        return [term for span in spans for term in range(span.start, span.stop)]

    def width_in_cross(self, column: int) -> int:
        category = column - len(self.fill)
        return self.level_counts[category] if category >= 0 else len(self._own(column))

    @cached_property
    def n_dense(self) -> int:
        return int(self.cross_span.stop) + len(self.gaps)

    @cached_property
    def n_terms(self) -> int:
        return self.n_dense + sum(self.level_counts)

    @cached_property
    def level_spans(self) -> list[slice]:
        starts = accumulate(self.level_counts, initial=self.n_dense)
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
        return self.powers is None and not self.maps and not self.crosses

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
        offsets = (
            reduce(np.add, (each.of(values, index) for each in self.offsets))
            if self.offsets
            else None
        )
        if self.is_linear and not values.may_have_gaps and not len(self.gaps):
            columns = values.columns[self.plain]
            return Rows(
                values.matrix, index, columns, codes, self.n_terms, y, weights, None, offsets
            )
        numbers = values.matrix.take(index, 0).take(values.columns, 1)
        holes = np.isnan(numbers)
        np.copyto(numbers, self.fill, where=holes)
        matrix = np.empty((len(index), self.n_dense))
        first, last = len(self.plain), self.n_dense - len(self.gaps)
        matrix[:, :first], matrix[:, last:] = numbers.take(self.plain, 1), holes.take(self.gaps, 1)
        rounding = np.zeros_like(matrix) if exact and self.powers else None
        if self.powers:
            self.powers.apply(numbers, first, matrix, rounding)
        # An overflow becomes an infinity, which the caller refuses.
        with np.errstate(over="ignore", invalid="ignore"):
            for each, span in zip(self.maps, self.map_spans, strict=True):
                matrix[:, span] = each.apply(numbers[:, each.column].copy()).T
        index, columns = np.arange(len(index)), np.arange(self.n_dense)
        rows = Rows(matrix, index, columns, codes, self.n_terms, y, weights, rounding, offsets)
        if self.crosses:
            matrix[:, self.cross_span] = self._crossed(rows)
        return rows

    def _crossed(self, rows: Rows) -> Floats:
        terms, places = np.unique(self.cross_factors, return_inverse=True)
        factors, centres = rows.dense(terms), self.cross_centres
        first, second = (factors.take(places[:, side], 1) - centres[:, side] for side in (0, 1))
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(first * second)

    def term_names(self, columns: Columns) -> list[str]:
        numbers = columns.numbers
        names = [numbers[column] for column in self.plain.tolist()]
        names += [
            monomial_name(each, numbers) for each in (self.powers.monomials if self.powers else ())
        ]
        kinds = Counter((each.column, each.kind) for each in self.maps)
        for each in self.maps:
            names += each.names(numbers[each.column], kinds[each.column, each.kind] > 1)
        names += [""] * len(self.cross_factors)
        names += [f"{numbers[column]}={MISSING_LABEL}" for column in self.gaps.tolist()]
        for name in columns.categories[: len(self.level_counts)]:
            levels = columns.reading(name).levels
            names += [f"{name}={MISSING_LABEL if level == MISSING else level}" for level in levels]
        names[self.cross_span] = [f"{names[a]}*{names[b]}" for a, b in self.cross_factors.tolist()]
        return names

    def term_sources(self, columns: Columns) -> list[tuple[str, ...]]:
        """The columns that each term is made of, with repeats in a power."""
        numbers = columns.numbers
        parts: list[tuple[int, ...]] = list(self.powers.monomials) if self.powers else []
        parts += [(each.column,) for each in self.maps for _ in range(each.width)]
        parts += [()] * len(self.cross_factors)
        parts += [(column,) for column in self.gaps.tolist()]
        sources: list[tuple[str, ...]] = [(numbers[column],) for column in self.plain.tolist()]
        sources += [tuple(numbers[column] for column in part) for part in parts]
        for name, count in zip(columns.categories, self.level_counts, strict=False):
            sources += [(name,)] * count
        sources[self.cross_span] = [sources[a] + sources[b] for a, b in self.cross_factors.tolist()]
        return sources

    def display_order(self, columns: Columns) -> Ints:
        """The terms grouped by their first column, in the table's order."""
        if self.n_terms == len(self.plain):
            return np.arange(self.n_terms)
        position = {name: at for at, name in enumerate(columns.names)}
        return np.argsort([position[term[0]] for term in self.term_sources(columns)], kind="stable")
