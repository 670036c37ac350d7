"""Which covariance a fit gets, and the standard errors that follow from it.

The work is in coordinates u = [1, standardized terms]·basis, in which the mean Hessian is the
identity. There a covariance is small, well-conditioned and free of dependent terms.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from service.arrays import Floats, Mask
from service.features.raw_units import RawUnits
from service.limits import MAX_INTERVAL_TERMS
from service.model.model import Covariance, Inference
from service.regression.estimation.fold_solver import FoldSolver
from service.regression.estimation.inference.coordinates import Coordinates
from service.regression.estimation.inference.sandwich import Spread, sandwich
from service.regression.estimation.inference.spread import differ_in_size, is_overdispersed
from service.regression.estimation.predictors import LinearPredictor, seen_terms
from service.solver.families import Gaussian
from service.solver.least_squares import LeastSquares
from service.solver.quadratic import Scaling
from service.solver.rows import Rows

# A direction with less than this share of the largest curvature is one that separation has emptied.
_EMPTIED = 1e-9
# Past this inflation of a term's variance, sums over the terms themselves lose too many digits.
_INFLATED = 1e5


def standard_errors(
    full: FoldSolver,
    solution: LeastSquares,
    predictor: LinearPredictor,
    raw_units: RawUnits,
    separated: Sequence[int],
    squared_error: float | None,
) -> Inference | None:
    design, scaling, family = full.design, full.scaling, predictor.family
    spec, is_gaussian = design.data.spec, isinstance(family, Gaussian)
    n_rows = scaling.weight if spec.weight_kind == "frequency" else design.data.fold_rows[:-1].sum()
    freedom = float(n_rows - solution.rank - scaling.intercept)
    if freedom < 1e-9 * n_rows:
        return None
    coordinates = expected = Coordinates.of(scaling, solution)
    if squared_error is None:
        work = partial(_curvatures, predictor, coordinates)
        observed, information, squared_error = design.reduce(design.training, work, _add_each)
        if not is_gaussian:
            expected = coordinates.whitened(
                information / scaling.weight, _EMPTIED * bool(separated)
            )
            coordinates = coordinates.whitened(
                observed / scaling.weight, _EMPTIED * bool(separated)
            )
    dispersion = squared_error / scaling.weight * n_rows / freedom

    rows = design.data.subsample.rows_in(design.training, design.encoder)
    are_unequal = _are_unequal(predictor, rows, spec.weight_kind == "frequency")
    kind = spec.covariance if spec.covariance != "auto" else _chosen(full, are_unequal)
    if kind == "classical":
        coordinates = expected
        spread = Spread(float((dispersion if family.has_dispersion else 1.0) / n_rows), freedom)
    else:
        inflation = np.einsum("ij,ij->i", coordinates.slopes, coordinates.slopes)
        is_sound = (inflation * scaling.scale[:-1] ** 2).max(initial=0.0) < _INFLATED
        spread = sandwich(
            design, kind, predictor, coordinates, n_rows, freedom, dispersion, is_sound
        )

    errors = np.sqrt(
        coordinates.variances(spread.covariance, raw_units.apply(coordinates.by_term()))
    )
    undefined = np.ones(len(errors), dtype=bool)
    undefined[solution.terms], undefined[-1] = False, not scaling.intercept or bool(separated)
    undefined[[*solution.dependent, *separated]] = True
    errors[undefined | ~np.isfinite(errors)] = -1
    kept = seen_terms(design.encoder, scaling)
    # With few rows to spare, the residuals say too little about their own sizes.
    is_even = not are_unequal or spec.covariance == "classical" or freedom < n_rows / 2
    has_exact_intervals = is_gaussian and is_even and kept.sum() <= MAX_INTERVAL_TERMS
    return Inference(
        residual_std=float(np.sqrt(dispersion)),
        degrees_of_freedom=freedom,
        std_errors=errors[:-1][kept],
        intercept_std_error=float(errors[-1]) if errors[-1] >= 0 else None,
        mean_share=float(scaling.intercept / n_rows),
        factor=_stored_factor(solution, scaling, kept, n_rows) if has_exact_intervals else None,
        covariance=kind,
        test_freedom=None if spread.freedom == freedom else spread.freedom,
        lags=spread.lags,
    )


def _stored_factor(solution: LeastSquares, scaling: Scaling, kept: Mask, n_rows: float) -> bytes:
    own = solution.whole_factor()
    factor = np.zeros((len(kept), own.shape[1]))
    factor[solution.terms] = own * scaling.inverse_scale[solution.terms, None]
    return bytes((factor[kept] / np.sqrt(n_rows)).astype("<f8").tobytes())


def _are_unequal(predictor: LinearPredictor, rows: Rows, weights_count: bool) -> bool:
    """Whether the errors are plainly not of the sizes that the family and the weights say."""
    if predictor.family.has_dispersion:
        return differ_in_size(predictor, rows, weights_count)
    # Such a family takes a weight for so many rows, which a precision, of no set scale, cannot be.
    if not weights_count and len(rows) and np.ptp(rows.weights) > 0:
        return True
    return is_overdispersed(predictor, rows, weights_count)


def _chosen(full: FoldSolver, are_unequal: bool) -> Covariance:
    splits = full.design.data.splits
    if splits.group_numbers is not None and splits.n_training_units > 1:
        return "cluster"
    if splits.time_cuts is not None and splits.n_training_units > 2:
        return "hac"
    return "robust" if are_unequal else "classical"


def _curvatures(
    predictor: LinearPredictor, coordinates: Coordinates, rows: Rows
) -> tuple[Floats, Floats, float]:
    """Σ w·curvature·u·uᵀ as observed and as expected, and Pearson's statistic."""
    family, size = predictor.family, len(coordinates.constants)
    eta = predictor.linear(rows)
    score, curvature = family.derivatives(rows.target, eta)
    information, sums = family.information(eta), np.zeros((2, size, size))
    if not isinstance(family, Gaussian):
        for part, u in coordinates.of_rows(rows):
            for at, each in enumerate((curvature, information)):
                weighted = u * np.sqrt(each[part] * rows.weights[part])[:, None]
                sums[at] += weighted.T @ weighted
    return sums[0], sums[1], float(rows.weights @ (score**2 / np.maximum(information, 1e-300)))


def _add_each(
    left: tuple[Floats, Floats, float], right: tuple[Floats, Floats, float]
) -> tuple[Floats, Floats, float]:
    return left[0] + right[0], left[1] + right[1], left[2] + right[2]
