"""Solved coefficients in the forms that apply to rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from service.arrays import Floats, Ints, Mask
from service.columns.levels import level_effects
from service.features.encoder import Encoder
from service.regression.estimation.design import Design
from service.solver.families import Family
from service.solver.penalty import Path
from service.solver.quadratic import Scaling
from service.solver.rows import Rows

# Of some rows: the target less the prediction, and the deviance; for several fits, a column each.
Errors = Callable[[Rows], tuple[Floats, Floats]]

_TILE_CELLS = 1 << 18


@dataclass(slots=True)
class PathPredictor:
    """Several fits, as slopes on the terms' own scales about a centre that they share."""

    terms: Ints
    # (fits, len(terms)), laid out term by term, as `Rows.times` reads it.
    slopes: Floats
    scaling: Scaling
    # (fits,): the linear predictor at the centre, where that is not the mean of y.
    own_intercepts: Floats | None
    n_dense: int

    @classmethod
    def of(cls, path: Path, scaling: Scaling, design: Design) -> "PathPredictor":
        """A level that the training rows lack gets the effect that prediction would give it."""
        encoder = design.encoder
        if not encoder.level_counts or (shares := scaling.mean[:-1])[encoder.n_dense :].all():
            slopes = np.multiply(path.coefficients, scaling.inverse_scale[path.terms], order="F")
            return cls(path.terms, slopes, scaling, path.intercepts, encoder.n_dense)
        terms = np.union1d(path.terms, np.arange(encoder.n_dense, encoder.n_terms))
        slopes = path.on(terms) * scaling.inverse_scale[terms]
        first = len(terms) - encoder.n_terms
        for name, span in zip(design.columns.categories, encoder.level_spans, strict=True):
            own = slopes[:, first + span.start : first + span.stop]
            codes = design.columns.codes_among(name, shares[span] != 0)
            own[:] = level_effects(own, shares[span], codes)
        return cls(terms, np.asfortranarray(slopes), scaling, path.intercepts, encoder.n_dense)

    @property
    def intercepts(self) -> Floats:
        own = self.own_intercepts
        return np.full(len(self.slopes), self.scaling.centre[-1]) if own is None else own

    def at_centre(self, slopes: Floats) -> float:
        """The first fit's intercept, given its slope on every term."""
        own = self.own_intercepts
        return self.scaling.baseline(slopes) if own is None else float(own[0])

    @property
    def tile_height(self) -> int:
        return max(64, _TILE_CELLS // (min(len(self.terms), self.n_dense) + 4 * len(self.slopes)))

    def tiles(self, rows: Rows) -> Iterator[Rows]:
        return rows.tiles(self.tile_height)

    def linear(self, rows: Rows) -> Floats:
        """The linear predictors, of shape (rows, fits)."""
        eta = self.deviations(rows) + self.intercepts
        return eta if rows.offsets is None else eta + rows.offsets[:, None]

    def deviations(self, rows: Rows) -> Floats:
        """Each fit's linear predictor less its value at the centre, of shape (rows, fits)."""
        scaling, terms = self.scaling, self.terms
        origin, shift = (
            (scaling.origin[terms], scaling.shift[terms])
            if scaling.intercept
            else np.zeros((2, len(terms)))
        )
        return rows.on_terms(terms).times(origin, shift, self.slopes.T)


class RowPredictor(ABC):
    """One fit, as it applies to rows of its design."""

    family: Family
    # For a log target, what turns the fit of log y into the log of y's mean.
    log_factor: float

    @abstractmethod
    def linear(self, rows: Rows) -> Floats: ...

    def linked(self, rows: Rows, linear: Floats | None = None) -> Floats:
        """The predictions on the link's scale. The caller may know their `linear` part."""
        eta = self.linear(rows) if linear is None else linear
        return self.family.bounded(eta + self.log_factor if self.log_factor else eta)

    def means(self, rows: Rows, linear: Floats | None = None) -> Floats:
        return self.family.mean(self.linked(rows, linear))

    def errors(self, rows: Rows) -> tuple[Floats, Floats]:
        """The target less the prediction, and the deviance."""
        return self.family.errors(rows.target, self.linked(rows))


@dataclass
class LinearPredictor(RowPredictor):
    """One fit, in the form that a stored model predicts with."""

    constant: float
    centre: Floats  # (terms + 1,), with the target's last
    slopes: Floats  # (terms,)
    family: Family
    log_factor: float = 0.0

    @classmethod
    def of(cls, fit: PathPredictor, family: Family) -> "LinearPredictor":
        scaling, n_dense = fit.scaling, fit.n_dense
        centre, slopes = scaling.centre, np.zeros(len(scaling.origin) - 1)
        slopes[fit.terms] = fit.slopes[0]
        of_levels = float(centre[n_dense:-1] @ slopes[n_dense:])
        return cls(fit.at_centre(slopes) - of_levels, centre, slopes, family)

    def linear(self, rows: Rows) -> Floats:
        eta = rows.combine(self.constant, self.centre, self.slopes)
        return eta if rows.offsets is None else eta + rows.offsets


def loss_sums(errors: Errors, height: int, rows: Rows) -> Floats:
    """Σ w·deviance and Σ w·residual² for each fit, taken `height` rows at a time."""
    sums = []
    for tile in rows.tiles(height) if len(rows) else [rows]:
        residuals, deviances = errors(tile)
        sums.append((tile.weights @ deviances, tile.weights @ residuals**2))
    return np.asarray(np.sum(sums, axis=0))


def seen_terms(encoder: Encoder, scaling: Scaling) -> Mask:
    """Every term but the levels and gaps that occur only outside the training rows."""
    seen: Mask = scaling.mean[:-1] != 0
    seen[: encoder.n_dense - len(encoder.gaps)] = True
    if encoder.crosses:
        seen[encoder.cross_span] = seen[encoder.cross_factors].all(axis=1)
    return seen
