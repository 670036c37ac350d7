"""A sample with one set of features: hands out the training set of the whole, or of any fold.

Everything that a fold's model knows is learned from that fold's training rows. Where it can, a
fold's moments follow from the moments of the cells, and no row is read again.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from service.caching import cached_property
from service.compiled import Ints
from service.errors import TooLargeError
from service.features.blueprint import Blueprint
from service.features.profile import Profile, Summary
from service.limits import MAX_CELLS, MAX_SQUARE
from service.regression.design import Design, Lens, measure, overflow
from service.regression.frame import Frame
from service.regression.objective import Objective
from service.regression.partition import Span
from service.regression.sample import Sample
from service.regression.training import Training
from service.solver.downdated import DowndatedProblem
from service.solver.moments import Moments
from service.solver.path import FEW_TERMS
from service.solver.problem import GramProblem, Problem, RowsProblem
from service.work import CORES, claim_memory

# Moments serve tables with this few terms, or with nearly as many rows as terms.
_ALWAYS_TALL = 256
# The cells' moments are kept while they take no more than this; past it they are recomputed.
_KEPT_BYTES = 256 << 20
# Past this, folds take turns, because each holds several matrices of that size.
_LARGE_GRAM_BYTES = 100 << 20


class Study:
    def __init__(
        self, sample: Sample, blueprint: Blueprint, penalized: bool, gappy: Ints | None = None
    ) -> None:
        """`gappy` fixes which columns get a gap indicator; by default, those with a gap."""
        self.sample, self.blueprint = sample, blueprint
        recipe, partition = sample.recipe, sample.partition
        # A penalty on raw coefficients needs raw powers. Nothing else does.
        self._scaled = recipe.standardize or not penalized
        self._profiled = (
            np.union1d(sample.maybe_gappy, list(blueprint.mapped)).astype(np.int64)
            if blueprint.mapped
            else sample.maybe_gappy
        )
        self._profile, self.gappy = None, self._profiled[:0]
        if len(self._profiled):
            self._profile = _profile(sample, blueprint, self._profiled)
            found = self._profile.over(np.arange(partition.n_cells + 1)).has_gaps
            self.gappy = self._profiled[found] if gappy is None else gappy
        self._designs: dict[Span, Design] = {}
        self.design = self._design(partition.training)
        d = self.design.lens.encoder.n_terms
        self.uses_moments = d <= _ALWAYS_TALL or (partition.n_train >= 0.8 * d and d <= MAX_SQUARE)
        self.parallel = 8 * d * d < _LARGE_GRAM_BYTES or not self.uses_moments
        self._downdates = (
            d > FEW_TERMS
            and partition.n_train <= partition.n_cells * d / 2
            and not (partition.forward or len(self.gappy) or blueprint.mapped)
            and recipe.fit_intercept
            and sample.frame is not None
        )
        self._cells: list[Moments] | None = None
        self._reserve(d)

    @classmethod
    def of(cls, sample: Sample, degree: int, penalized: bool) -> "Study":
        recipe = sample.recipe
        blueprint = Blueprint.of(sample.columns, degree, recipe.interactions, recipe.feature_maps)
        return cls(sample, blueprint, penalized)

    @cached_property
    def total(self) -> Moments | None:
        """The moments of all training rows. The same pass takes what the folds will need."""
        if not self.uses_moments:
            return None
        sample, lens, partition = self.sample, self.design.lens, self.sample.partition
        n_cells, size = partition.n_cells, 8 * (lens.encoder.n_terms + 1) ** 2
        if (
            n_cells > 1
            and n_cells * size <= _KEPT_BYTES
            and not (partition.leave_one_out or self._downdates)
        ):
            if lens.encoder.is_linear:
                self._cells = measure(sample, [(lens, Span(at, at + 1)) for at in range(n_cells)])
                return _pooled(self._cells)
            if sample.frame is None:
                return self._measure_every_fold()
        return self.design.moments(partition.training)

    @cached_property
    def objective(self) -> Objective:
        weight = self.total.weight if self.total else float(self.sample.cell_weights[:-1].sum())
        return Objective.of(
            self.sample.recipe, self.sample.columns, self.design.lens.encoder, weight
        )

    @cached_property
    def whole(self) -> Training:
        return self._training(self.design, self.sample.partition.training, self.total)

    @cached_property
    def test_cells(self) -> list[int]:
        """The cells that are held out in turn. A fold given by the caller can be left empty."""
        self.whole  # noqa: B018 - the first pass over the rows also counts them
        partition = self.sample.partition
        cells = np.flatnonzero(self.sample.cell_rows[:-1]).tolist()
        return cells[1:] if partition.forward else cells

    def fold(self, cell: int) -> tuple[Training, Moments | None]:
        """The training set without this cell, and the cell's moments through the same encoder."""
        train, test = self.sample.partition.split(cell)
        design = self._designs.get(train) or self._design(train)
        if self.total is None:
            return self._training(design, train, None), None
        if design is not self.design and not self._follows_from_cells(design, train):
            return self._training(design, train, design.moments(train)), design.moments(test)
        if self._downdates:
            frame, lens = self.sample.in_memory, design.lens
            rows = lens.rows(frame, frame.index(test))
            if problem := DowndatedProblem.of(self.total, rows, lens.encoder.floors):
                return Training(design, train, problem, self.objective), None
        held = self._cells[cell] if self._cells else self.design.moments(test)
        rest = None if train.skip is None else self.total.without(held)
        if rest is None:
            rest = (
                _pooled([self._cells[at] for at in train.cells()])
                if self._cells
                else self.design.moments(train)
            )
        if design is not self.design:
            rest, held = self._refilled(rest, design), self._refilled(held.copy(), design)
        return self._training(design, train, rest), held

    def summary(self, span: Span) -> Summary | None:
        return None if self._profile is None else self._profile.over(span.cells())

    def _design(self, train: Span) -> Design:
        if train != self.sample.partition.training and not (
            len(self.gappy) or self.blueprint.mapped
        ):
            return self.design
        centred = self._scaled and self.sample.recipe.fit_intercept
        encoder = self.blueprint.encoder(
            self._profiled, self.summary(train), self.gappy, centred, self._scaled
        )
        return Design(self.sample, Lens(encoder, len(self.gappy) > 0))

    def _follows_from_cells(self, design: Design, train: Span) -> bool:
        """Refilling gaps is a linear step, exact unless the whole's mean is far from the fold's."""
        encoder, summary = design.lens.encoder, self.summary(train)
        if not encoder.is_linear or summary is None:
            return False
        moved = np.abs(encoder.fill - self.design.lens.encoder.fill)[self.gappy]
        return bool((moved <= 4 * summary.std[np.searchsorted(self._profiled, self.gappy)]).all())

    def _refilled(self, moments: Moments, design: Design) -> Moments:
        encoder = design.lens.encoder
        moved = encoder.fill - self.design.lens.encoder.fill
        terms = np.searchsorted(encoder.plain, encoder.gaps)
        for column, term, indicator in zip(encoder.gaps, terms, encoder.gap_terms, strict=True):
            moments.add_multiple(term, moved[column], indicator)
        return moments

    def _measure_every_fold(self) -> Moments:
        """Feature maps differ from fold to fold, but one pass can feed them all."""
        partition = self.sample.partition
        wanted = [(self.design, partition.training)]
        for cell in range(partition.forward, partition.n_cells):
            train, test = partition.split(cell)
            design = self._designs[train] = self._design(train)
            wanted += [(design, train), (design, test)]
        found = measure(self.sample, [(design.lens, span) for design, span in wanted])
        for (design, span), moments in zip(wanted, found, strict=True):
            design.known_moments[span] = moments
        return found[0]

    def _training(self, design: Design, span: Span, moments: Moments | None) -> Training:
        intercept, floors = self.sample.recipe.fit_intercept, design.lens.encoder.floors
        problem: Problem
        if moments is None:
            frame = self.sample.in_memory
            problem = RowsProblem.of(design.lens.rows(frame, frame.index(span)), intercept, floors)
        else:
            problem = GramProblem.of(moments, intercept, floors)
        if not np.isfinite(problem.target).all():
            raise overflow()
        return Training(design, span, problem, self.objective)

    def _reserve(self, d: int) -> None:
        partition = self.sample.partition
        n, at_once = partition.n_train, CORES if self.parallel and partition.n_cells > 1 else 1
        if self.uses_moments:
            kept = min(_KEPT_BYTES, 8 * d * d * partition.n_cells)
            claim_memory(kept + 8 * d * d * (2 + 6 * at_once))
            return
        if n * d > MAX_CELLS or min(n, d) > MAX_SQUARE:
            raise TooLargeError(
                "too_many_terms",
                f"{n:,} rows by {d:,} terms is too large. Past {MAX_SQUARE:,} terms, a table may "
                f"have at most {MAX_SQUARE:,} rows and {MAX_CELLS:,} cells. Use fewer terms.",
            )
        self.sample.load(f"With {d:,} terms and only {n:,} rows, the table cannot be streamed")
        claim_memory(8 * (n * d * (1 + 3 * at_once) + 4 * min(n, d) ** 2 * at_once))


def _profile(sample: Sample, blueprint: Blueprint, profiled: Ints) -> Profile:
    columns, maps = sample.columns, blueprint.maps

    def of_frame(frame: Frame) -> Profile:
        values = frame.values
        for each in maps:
            each.check_domain(values, columns, frame.order, frame.first_row)
        return Profile.of(
            values.matrix, values.columns[profiled], frame.weights, frame.order, frame.starts
        )

    return sample.reduce(of_frame, Profile.merged)


def _pooled(parts: Sequence[Moments]) -> Moments:
    return reduce(Moments.absorb, parts[1:], parts[0].copy())
