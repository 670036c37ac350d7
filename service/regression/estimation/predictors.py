"""Solved coefficients in the forms that apply to rows."""

from dataclasses import dataclass

import numpy as np

from service.arrays import Floats, Ints, Mask
from service.columns.levels import level_effects
from service.features.encoder import Encoder
from service.regression.estimation.design import Design
from service.solver.penalty import Path
from service.solver.quadratic import Scaling
from service.solver.rows import Rows


@dataclass(slots=True)
class PathPredictor:
    """Several fits, as slopes on the terms' own scales about a centre that they share."""

    terms: Ints
    slopes: Floats  # (fits, len(terms))
    scaling: Scaling

    @classmethod
    def of(cls, path: Path, scaling: Scaling, design: Design) -> "PathPredictor":
        """A level that the training rows lack gets the effect that prediction would give it."""
        encoder = design.encoder
        if not encoder.level_counts or (shares := scaling.mean[:-1])[encoder.n_dense :].all():
            return cls(path.terms, path.coefficients * scaling.inverse_scale[path.terms], scaling)
        terms = np.union1d(path.terms, np.arange(encoder.n_dense, encoder.n_terms))
        slopes = path.on(terms) * scaling.inverse_scale[terms]
        first = len(terms) - encoder.n_terms
        for name, span in zip(design.columns.categories, encoder.level_spans, strict=True):
            own = slopes[:, first + span.start : first + span.stop]
            codes = design.columns.codes_among(name, shares[span] != 0)
            own[:] = level_effects(own, shares[span], codes)
        return cls(terms, slopes, scaling)

    def offsets(self, rows: Rows) -> Floats:
        """Each fit's linear predictor less its value at the centre, of shape (rows, fits)."""
        scaling = self.scaling
        if not scaling.intercept:
            return rows.dense(self.terms) @ self.slopes.T
        x = rows.dense(self.terms, scaling.origin)
        x -= scaling.shift[self.terms]
        return x @ self.slopes.T


@dataclass(slots=True)
class LinearPredictor:
    """One fit, in the form that a stored model predicts with."""

    constant: float
    centre: Floats  # (terms + 1,), with the target's last
    slopes: Floats  # (terms,)

    @classmethod
    def of(cls, fit: PathPredictor, n_dense: int) -> "LinearPredictor":
        scaling = fit.scaling
        centre, slopes = scaling.centre, np.zeros(len(scaling.origin) - 1)
        slopes[fit.terms] = fit.slopes[0]
        of_levels = float(centre[n_dense:-1] @ slopes[n_dense:])
        return cls(scaling.baseline(slopes) - of_levels, centre, slopes)

    def predict(self, rows: Rows) -> Floats:
        return rows.combine(self.constant, self.centre, self.slopes)


def seen_terms(encoder: Encoder, scaling: Scaling) -> Mask:
    """Every term but the levels and gaps that occur only outside the training rows."""
    seen: Mask = scaling.mean[:-1] != 0
    seen[: encoder.n_dense - len(encoder.gaps)] = True
    return seen


def reference_terms(encoder: Encoder, scaling: Scaling) -> list[int]:
    """The level of each category that a fit with no penalty measures the others against."""
    # With no intercept, the first category's levels stand in for it.
    spans = encoder.level_spans if scaling.intercept else encoder.level_spans[1:]
    return [span.start + int((scaling.mean[span] > 0).argmax()) for span in spans]
