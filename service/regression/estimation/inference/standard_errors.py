"""Which covariance a fit gets, and the standard errors that follow from it.

The work is in coordinates u = [1, standardized terms]·basis, in which the mean Hessian is the
identity. There a covariance is small, well-conditioned and free of dependent terms.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from operator import add

import numpy as np

from service.arrays import Floats, Mask
from service.features.raw_units import RawUnits
from service.limits import MAX_INTERVAL_TERMS
from service.model.model import Covariance, Inference
from service.regression.estimation.fold_solver import FoldSolver
from service.regression.estimation.inference.coordinates import Coordinates
from service.regression.estimation.inference.products import sum_products
from service.regression.estimation.inference.sandwich import Spread, sandwich
from service.regression.estimation.inference.spread import differ_in_size, is_overdispersed
from service.regression.estimation.predictors import LinearPredictor, seen_terms
from service.solver.families import Gaussian
from service.solver.least_squares import LeastSquares
from service.solver.quadratic import Scaling
from service.solver.rows import Rows

# A direction with less than this share of the largest curvature is one that separation has emptied.
_EMPTIED = 1e-9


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
    if squared_error is None:
        squared_error = design.reduce(design.training, partial(_pearson, predictor), add)
    dispersion = squared_error / scaling.weight * n_rows / freedom

    rows = design.data.subsample.rows_in(design.training, design.encoder)
    are_unequal = _are_unequal(predictor, rows, spec.weight_kind == "frequency")
    kind = spec.covariance if spec.covariance != "auto" else _chosen(full, are_unequal)
    coordinates = Coordinates.of(scaling, solution)
    if not is_gaussian:
        sizes = partial(_curvatures, predictor, coordinates, kind == "classical")
        hessian = sum_products(design, scaling, coordinates, sizes).shared / scaling.weight
        coordinates = coordinates.whitened(hessian, _EMPTIED * bool(separated))
    if kind == "classical":
        spread = Spread(float((dispersion if family.has_dispersion else 1.0) / n_rows), freedom)
    else:
        spread = sandwich(full, kind, predictor, coordinates, n_rows, freedom, dispersion)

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


def _pearson(predictor: LinearPredictor, rows: Rows) -> float:
    family, eta = predictor.family, predictor.linear(rows)
    score = family.derivatives(rows.target, eta)[0]
    return float(rows.weights @ (score**2 / np.maximum(family.information(eta), 1e-300)))


def _curvatures(
    predictor: LinearPredictor, coordinates: Coordinates, expected: bool, rows: Rows
) -> Iterator[tuple[slice, Floats, Floats]]:
    """The `Sizes` of the Hessian, as it is `expected` or else as it was observed."""
    family, eta = predictor.family, predictor.linear(rows)
    curvature = family.information(eta) if expected else family.derivatives(rows.target, eta)[1]
    for part, u in coordinates.of_rows(rows):
        yield part, u, curvature[part] * rows.weights[part]
