"""What the rest of the regression layer asks of a loss."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from service.arrays import Floats
from service.model.model import Inference
from service.regression.data.training_data import TrainingData
from service.regression.estimation.fold_designs import FoldDesigns
from service.regression.estimation.metrics import Scores
from service.regression.estimation.predictors import LinearPredictor
from service.regression.spec import Estimator
from service.runtime.caching import cached_property
from service.solver.penalty import Path
from service.solver.quadratic import Scaling
from service.solver.rows import Rows


@dataclass
class Curve:
    """One estimator at descending alphas: the fit on all training rows, and the folds' losses."""

    estimator: Estimator
    alphas: Floats
    path: Path
    train_loss: Floats  # (alphas,): the weighted mean
    fold_losses: Floats  # (folds, alphas): weighted sums over the held-out rows
    fold_weights: Floats  # (folds,)
    # The held-out residuals of the subsample, in blocks of shape (rows, alphas), in fold order.
    residuals: Sequence[Floats]

    @cached_property
    def mean_loss(self) -> Floats:
        return np.asarray(self.fold_losses.sum(axis=0) / self.fold_weights.sum())

    @cached_property
    def se_loss(self) -> Floats:
        shares = self.fold_weights / self.fold_weights.sum()
        # Scaled first, because the square of a loss can overflow.
        size = np.maximum(self.mean_loss, 1e-300)
        deviations = self.fold_losses / self.fold_weights[:, None] / size - self.mean_loss / size
        return np.asarray(size * np.sqrt(shares @ deviations**2 / max(1, len(shares) - 1)))

    def joined(self, other: "Curve") -> "Curve":
        first, second = (self, other) if self.alphas[0] > other.alphas[0] else (other, self)
        return Curve(
            self.estimator,
            np.append(first.alphas, second.alphas),
            Path.joined([first.path, second.path]),
            np.append(first.train_loss, second.train_loss),
            np.hstack([first.fold_losses, second.fold_losses]),
            self.fold_weights,
            [np.hstack(pair) for pair in zip(first.residuals, second.residuals, strict=True)],
        )


@dataclass
class Estimate:
    """One point of a path on all training rows, with all that a model needs to know of it."""

    predictor: LinearPredictor
    # (terms,), on the encoder's terms; zero for any that training did not see.
    slopes: Floats
    # The linear predictor at the training means.
    baseline: float
    # (terms + 1,), in the caller's units, with the intercept last.
    raw: Floats
    kkt_residual: float
    scores: Scores
    # How many numbers the fit chose, allowing for what a ridge penalty takes back.
    model_freedom: float
    # With no penalty: each category's reference term, and the terms that depend on each other.
    references: Sequence[int] = ()
    dependent: Sequence[int] = ()
    inference: Inference | None = None


class Fitter(ABC):
    """Fits one set of terms to one table under one loss. Alphas descend, and 0 is no penalty.

    Making one only checks the limits; rows are fitted when a result is asked for.
    """

    def __init__(self, designs: FoldDesigns) -> None:
        self.designs, self.design, self.data = designs, designs.full, designs.data

    def on(self, data: TrainingData) -> Self:
        """A fitter of the same terms for other rows."""
        return type(self)(self.designs.on(data))

    @property
    @abstractmethod
    def scaling(self) -> Scaling:
        """How the terms of all training rows are standardized."""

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
    def residuals(self, path: Path, rows: Rows) -> Floats:
        """y less the prediction, of shape (rows, alphas)."""

    @abstractmethod
    def estimate(self, path: Path, alpha: float) -> Estimate:
        """Finish a path of this one alpha, with a last pass over the rows."""
