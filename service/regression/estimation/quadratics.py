"""The ways to get the quadratic of all training rows and of each fold. The shape picks one."""

from typing import Protocol

import numpy as np

from service.arrays import Floats
from service.errors import TooLargeError
from service.features.encoder import Encoder
from service.limits import MAX_CELLS, MAX_SQUARE
from service.regression.data.splits import FoldRange
from service.regression.estimation.design import Design
from service.regression.estimation.fold_designs import FoldDesigns
from service.regression.estimation.moments import measure, moments_of, pooled
from service.runtime.caching import cached_property
from service.runtime.threads import CORES
from service.runtime.work import claim_memory
from service.solver.by_level import LevelQuadratic
from service.solver.downdated import DowndatedQuadratic
from service.solver.moments import Moments
from service.solver.penalized.path_solver import FEW_TERMS
from service.solver.quadratic import GramQuadratic, Quadratic, RowsQuadratic

# Moments serve tables with this few terms, or with nearly as many rows as terms.
_ALWAYS_TALL = 256
# The folds' moments are kept while they take no more than this; past it they are measured again.
_KEPT_BYTES = 256 << 20
# Past this, folds take turns, because each holds several matrices of that size.
_LARGE_GRAM_BYTES = 100 << 20


class Quadratics(Protocol):
    # Whether folds may be solved side by side.
    parallel: bool

    def of_all(self) -> tuple[Quadratic, Moments | None]:
        """With the moments of the training rows, where those are used."""

    def of_fold(self, design: Design, test: FoldRange) -> tuple[Quadratic, Moments | None]:
        """With the moments of the held-out rows through the same encoder, where those are used."""


def choose_quadratics(designs: FoldDesigns) -> Quadratics:
    """Also claims the memory, so that a table too large is refused before it is fitted."""
    data, d = designs.data, designs.full.encoder.n_terms
    splits = data.splits
    if d > _ALWAYS_TALL and (splits.n_train < 0.8 * d or d > MAX_SQUARE):
        return FromRows(designs)
    n_levels = max(designs.full.encoder.level_counts, default=0)
    # A pass over the rows for each fold must cost less than a matrix of the levels would.
    is_long = n_levels > FEW_TERMS and splits.n_train * (d - n_levels + 8) < 4 * n_levels**2
    if is_long and data.batch and not splits.leave_one_out:
        return ByLevel(designs)
    if not designs.full.encoder.is_linear:
        return FromOwnMoments(designs)
    is_nearly_square = d > FEW_TERMS and splits.n_train <= splits.n_folds * d / 2
    can_downdate = data.spec.fit_intercept and data.batch and not (splits.forward or designs.differ)
    return ByDowndating(designs) if is_nearly_square and can_downdate else BySubtraction(designs)


class FromRows:
    """Wide tables: each fold standardizes its own rows, in memory."""

    parallel = True

    def __init__(self, designs: FoldDesigns) -> None:
        self._full, data = designs.full, designs.data
        n, d = data.splits.n_train, designs.full.encoder.n_terms
        if n * d > MAX_CELLS or min(n, d) > MAX_SQUARE:
            raise TooLargeError(
                "too_many_terms",
                f"{n:,} rows by {d:,} terms is too large. Past {MAX_SQUARE:,} terms, a table may "
                f"have at most {MAX_SQUARE:,} rows and {MAX_CELLS:,} cells. Use fewer terms.",
            )
        self._batch = data.load(
            f"With {d:,} terms and only {n:,} rows, the table cannot be streamed"
        )
        at_once = CORES if data.splits.n_folds > 1 else 1
        claim_memory(8 * (n * d * (1 + 3 * at_once) + 4 * min(n, d) ** 2 * at_once))

    def of_all(self) -> tuple[Quadratic, None]:
        return self._of(self._full), None

    def of_fold(self, design: Design, test: FoldRange) -> tuple[Quadratic, None]:
        return self._of(design), None

    def _of(self, design: Design) -> Quadratic:
        rows = self._batch.rows_in(design.training, design.encoder)
        return RowsQuadratic.of(rows, design.data.spec.fit_intercept, design.floors)


class _FromMoments:
    def __init__(self, designs: FoldDesigns) -> None:
        self._designs, self._full, self._data = designs, designs.full, designs.data
        splits, size = self._data.splits, 8 * self._full.encoder.n_terms**2
        self.parallel = size < _LARGE_GRAM_BYTES
        self._keeps_folds = (
            1 < splits.n_folds <= _KEPT_BYTES / max(size, 8) and not splits.leave_one_out
        )
        at_once = CORES if self.parallel and splits.n_folds > 1 else 1
        claim_memory(min(_KEPT_BYTES, size * splits.n_folds) + size * (2 + 6 * at_once))

    def _gram(self, design: Design, moments: Moments) -> Quadratic:
        return GramQuadratic.of(moments, self._data.spec.fit_intercept, design.floors)

    def _measured(self, design: Design, test: FoldRange) -> tuple[Quadratic, Moments]:
        training, held = measure(
            self._data, [(design.encoder, design.training), (design.encoder, test)]
        )
        return self._gram(design, training), held


class ByLevel(_FromMoments):
    """One long category: each fold sums its own rows by level, in memory."""

    def of_all(self) -> tuple[Quadratic, None]:
        return self.of_fold(self._full, self._data.splits.holdout)

    def of_fold(self, design: Design, test: FoldRange) -> tuple[Quadratic, None]:
        encoder, intercept = design.encoder, self._data.spec.fit_intercept
        category = int(np.argmax(encoder.level_counts))
        levels = range(encoder.n_terms)[encoder.level_spans[category]]
        rows = self._data.in_memory.rows_in(design.training, encoder)
        return LevelQuadratic.of(rows, category, levels, intercept, design.floors), None


class FromOwnMoments(_FromMoments):
    """Powers and feature maps: every fold has an encoder of its own, and so moments of its own."""

    def of_all(self) -> tuple[Quadratic, Moments]:
        total = self._ahead[0] if self._ahead else moments_of(self._full, self._full.training)
        return self._gram(self._full, total), total

    def of_fold(self, design: Design, test: FoldRange) -> tuple[Quadratic, Moments]:
        if not self._ahead:
            return self._measured(design, test)
        at = 1 + 2 * (test.start - self._data.splits.forward)
        return self._gram(design, self._ahead[at]), self._ahead[at + 1]

    @cached_property
    def _ahead(self) -> list[Moments]:
        """For a streamed table, one pass measures all rows and then both sides of each fold."""
        if self._data.batch is not None or not self._keeps_folds:
            return []
        splits, requests = self._data.splits, [(self._full.encoder, self._full.training)]
        for fold in range(splits.forward, splits.n_folds):
            training, test = splits.split(fold)
            encoder = self._designs.trained_on(training).encoder
            requests += [(encoder, training), (encoder, test)]
        return measure(self._data, requests)


class BySubtraction(_FromMoments):
    """Tall tables: a fold's moments are those of all rows less the held-out ones."""

    def of_all(self) -> tuple[Quadratic, Moments]:
        return self._gram(self._full, self._total), self._total

    def of_fold(self, design: Design, test: FoldRange) -> tuple[Quadratic, Moments | None]:
        encoder, training = design.encoder, design.training
        refill = None if encoder is self._full.encoder else encoder.fill - self._full.encoder.fill
        # Refilling loses digits when the mean of all rows is far from the fold's.
        if (
            refill is not None
            and not (
                np.abs(refill[self._designs.gappy]) <= 4 * self._designs.gappy_std(training)
            ).all()
        ):
            return self._measured(design, test)
        held = self._moments(test)
        rest = (None if training.skip is None else self._total.without(held)) or self._moments(
            training
        )
        if refill is not None:
            rest, held = _refilled(rest, encoder, refill), _refilled(held, encoder, refill)
        return self._gram(design, rest), held

    @cached_property
    def _by_fold(self) -> list[Moments]:
        folds = range(self._data.splits.n_folds if self._keeps_folds else 0)
        requests = [(self._full.encoder, FoldRange(at, at + 1)) for at in folds]
        return measure(self._data, requests) if requests else []

    @cached_property
    def _total(self) -> Moments:
        return self._moments(self._full.training)

    def _moments(self, folds: FoldRange) -> Moments:
        """Not to be changed in place: they may be shared."""
        if not self._by_fold:
            return moments_of(self._full, folds)
        if folds.stop - folds.start == 1:
            return self._by_fold[folds.start]
        return pooled([self._by_fold[at] for at in folds.folds()])


class ByDowndating(BySubtraction):
    """Nearly square tables: the subtraction is carried out only for the terms in play."""

    def __init__(self, designs: FoldDesigns) -> None:
        super().__init__(designs)
        self._keeps_folds = False

    def of_fold(self, design: Design, test: FoldRange) -> tuple[Quadratic, Moments | None]:
        held = self._data.in_memory.rows_in(test, design.encoder)
        quadratic = DowndatedQuadratic.of(self._total, held, design.floors)
        return (quadratic, None) if quadratic else super().of_fold(design, test)


def _refilled(moments: Moments, encoder: Encoder, change: Floats) -> Moments:
    """Changing a column's fill adds that multiple of its gap indicator to it."""
    moments, terms = moments.copy(), np.searchsorted(encoder.plain, encoder.gaps)
    for column, term, indicator in zip(encoder.gaps, terms, encoder.gap_terms, strict=True):
        moments.add_multiple(term, change[column], indicator)
    return moments
