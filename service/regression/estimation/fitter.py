"""What the rest of the regression layer asks of a loss."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from service.arrays import Floats
from service.regression.data.training_data import TrainingData
from service.regression.estimation.estimate import Estimate
from service.regression.estimation.fold_designs import FoldDesigns
from service.regression.estimation.fold_solver import FoldSolver
from service.regression.estimation.penalties import Penalties
from service.regression.estimation.quadratics import choose_quadratics
from service.regression.spec import Estimator
from service.runtime.caching import cached_property
from service.runtime.work import claim_memory
from service.solver.moments import Moments
from service.solver.penalty import Path
from service.solver.quadratic import Scaling
from service.solver.rows import Rows


@dataclass
class Losses:
    """One measure of error along alpha."""

    train: Floats  # (alphas,): the weighted mean, of the fit on all training rows
    by_fold: Floats  # (folds, alphas): weighted sums over the held-out rows
    fold_weights: Floats  # (folds,)

    @cached_property
    def mean(self) -> Floats:
        # Worked out from moments, an exact fit's loss can round to below zero.
        return np.asarray(np.maximum(self.by_fold.sum(axis=0), 0) / self.fold_weights.sum())

    @cached_property
    def se(self) -> Floats:
        shares = self.fold_weights / self.fold_weights.sum()
        # Scaled first, because the square of a loss can overflow.
        means = self.by_fold / self.fold_weights[:, None]
        size = np.maximum(np.abs(means).max(axis=0), 1e-300)
        deviations = means / size - self.mean / size
        return np.asarray(size * np.sqrt(shares @ deviations**2 / max(1, len(shares) - 1)))

    def joined(self, later: "Losses") -> "Losses":
        train, by_fold = (
            np.append(self.train, later.train),
            np.hstack([self.by_fold, later.by_fold]),
        )
        return Losses(train, by_fold, self.fold_weights)


@dataclass
class Curve:
    """One estimator at descending alphas: the fit on all training rows, and the folds' losses."""

    estimator: Estimator
    alphas: Floats
    path: Path
    deviance: Losses
    squared_error: Losses
    # The held-out residuals of the subsample, in blocks of shape (rows, alphas), in fold order.
    residuals: Sequence[Floats]

    def joined(self, other: "Curve") -> "Curve":
        first, second = (self, other) if self.alphas[0] > other.alphas[0] else (other, self)
        return Curve(
            self.estimator,
            np.append(first.alphas, second.alphas),
            Path.joined([first.path, second.path]),
            first.deviance.joined(second.deviance),
            first.squared_error.joined(second.squared_error),
            [np.hstack(pair) for pair in zip(first.residuals, second.residuals, strict=True)],
        )


class Fitter(ABC):
    """Fits one set of terms to one table under one loss. Alphas descend, and 0 is no penalty.

    Making one only checks the limits; rows are fitted when a result is asked for.
    """

    # A gain below this share of the null loss is no reason to extend a grid.
    resolution = 1e-12

    def __init__(self, designs: FoldDesigns) -> None:
        self.designs, self.design, self.data = designs, designs.full, designs.data
        self._quadratics = choose_quadratics(designs)
        # By estimator and held-out fold, where the path ended. An extension starts from there.
        self._ends: dict[tuple[Estimator, int | None], tuple[float, Path]] = {}

    def on(self, data: TrainingData) -> Self:
        """A fitter of the same terms for other rows."""
        return type(self)(self.designs.on(data))

    @cached_property
    def _all_rows(self) -> tuple[FoldSolver, Moments | None]:
        quadratic, moments = self._quadratics.of_all()
        penalties = Penalties.of(self.design, quadratic.scaling.weight)
        return FoldSolver(self.design, quadratic, penalties), moments

    def _held_out(self, fold: int) -> tuple[FoldSolver, Moments | None]:
        """The other folds, with this one's moments where those are used."""
        training, test = self.data.splits.split(fold)
        design = self.designs.trained_on(training)
        quadratic, held = self._quadratics.of_fold(design, test)
        return FoldSolver(design, quadratic, self.full.penalties), held

    def _claim_curves(self, grids: Mapping[Estimator, Floats]) -> None:
        by_alpha = 3 * len(self.data.subsample.order) + 8 * self.design.encoder.n_terms
        claim_memory(8 * sum(map(len, grids.values())) * by_alpha)

    def _end_before(self, estimator: Estimator, fold: int | None, alphas: Floats) -> Path | None:
        """The last fit so far, if these alphas carry on below it."""
        reached, end = self._ends.get((estimator, fold), (0.0, None))
        return end if reached > alphas[0] else None

    def _note_end(self, estimator: Estimator, fold: int | None, alphas: Floats, path: Path) -> None:
        if alphas[-1] < self._ends.get((estimator, fold), (np.inf, None))[0]:
            self._ends[estimator, fold] = alphas[-1], path.end

    @property
    def full(self) -> FoldSolver:
        return self._all_rows[0]

    @property
    def scaling(self) -> Scaling:
        """How the terms of all training rows are standardized."""
        return self.full.scaling

    @property
    @abstractmethod
    def null_loss(self) -> float:
        """The mean loss of a model with no terms."""

    @abstractmethod
    def alpha_range(self, estimator: Estimator) -> tuple[float, float]:
        """The largest and the smallest alpha that a default grid should start with."""

    @abstractmethod
    def path(self, estimator: Estimator, alphas: Floats) -> Path:
        """The fits on all training rows."""

    @abstractmethod
    def score_folds(self, grids: Mapping[Estimator, Floats]) -> dict[Estimator, Curve]:
        """Fit every fold along these alphas, and score it on the rows that it left out."""

    @abstractmethod
    def errors(self, path: Path, rows: Rows) -> tuple[Floats, Floats]:
        """The target less the prediction, and the deviance, each of shape (rows, alphas)."""

    @abstractmethod
    def estimate(self, estimator: Estimator, alpha: float, path: Path) -> Estimate:
        """Finish a path of this one alpha, with a last pass over the rows."""
