"""Finishing a fit: refinement, metrics and, for least squares, standard errors."""

from functools import partial

import numpy as np

from service.arrays import Floats
from service.features.raw_units import RawUnits
from service.model.model import Metrics
from service.regression.estimation.fitter import Estimate
from service.regression.estimation.gaussian.fold_solver import FoldSolver
from service.regression.estimation.gaussian.inference import standard_errors
from service.regression.estimation.metrics import score
from service.regression.estimation.predictors import LinearPredictor, reference_terms, seen_terms
from service.solver.penalty import Path
from service.solver.quadratic import Quadratic
from service.solver.refinement import Refined, refine

# Least squares is refined when that is cheap, or when a term's variance is inflated this much.
_CHEAP_CELLS, _INFLATED = 100_000, 1e3


def penalized_estimate(full: FoldSolver, path: Path) -> Estimate:
    found = _estimate(full, path, RawUnits(full.design.encoder), None)
    standardized = found.slopes * full.scaling.scale[:-1]
    found.model_freedom = _effective_freedom(full.quadratic, standardized, found.scores.train)
    return found


def least_squares_estimate(full: FoldSolver, path: Path) -> Estimate:
    solution, scaling, encoder = full.least_squares, full.scaling, full.design.encoder
    raw_units, refined = RawUnits(encoder), _refined(full)
    if refined is not None:
        coefficients = (refined.high * scaling.scale)[None, solution.terms]
        path = Path(solution.terms, coefficients, path.kkt_residuals)
    found = _estimate(full, path, raw_units, refined)
    # Refinement has the error to more digits than a plain pass does.
    squared_error = refined.squared_error if refined else found.scores.train.mse * scaling.weight
    found.model_freedom = solution.factor.shape[1] + 1
    found.references = reference_terms(encoder, scaling)
    found.dependent = solution.dependent.tolist()
    found.inference = standard_errors(full, raw_units, squared_error)
    return found


def _estimate(
    full: FoldSolver, path: Path, raw_units: RawUnits, refined: Refined | None
) -> Estimate:
    encoder, scaling = full.design.encoder, full.scaling
    predictor = LinearPredictor.of(full.predictor(path), encoder.n_dense)
    slopes = np.where(seen_terms(encoder, scaling), predictor.slopes, 0)
    at_means = float(scaling.mean[:-1] @ slopes)
    baseline = scaling.baseline(slopes) if scaling.intercept else at_means
    raw = (
        raw_units.exactly(refined)
        if refined
        else raw_units.apply(np.append(slopes, baseline - at_means))
    )
    scores = score(full.design, predictor)
    return Estimate(predictor, slopes, baseline, raw, float(path.kkt_residuals[0]), scores, 0.0)


def _refined(full: FoldSolver) -> Refined | None:
    solution, design = full.least_squares, full.design
    is_cheap = design.data.splits.n_train * design.encoder.n_terms <= _CHEAP_CELLS
    dense = solution.factor[: design.encoder.n_dense]
    is_inflated = np.einsum("ij,ij->i", dense, dense).max(initial=0.0) > _INFLATED
    if not (is_cheap or is_inflated or design.encoder.powers):
        return None
    refined = refine(solution, full.scaling, partial(design.reduce, design.training, exact=True))
    return refined if np.isfinite(refined.high + refined.low).all() else None


def _effective_freedom(quadratic: Quadratic, standardized: Floats, train: Metrics) -> float:
    # For a fit that is shrunk by the factor s, b·G·b / b·c is s.
    explained = float(standardized @ quadratic.xty)
    fitted = 2 * explained + train.mse - quadratic.scaling.scale[-1] ** 2
    shrinkage = min(1.0, max(0.0, fitted / explained)) if explained > 0 else 1.0
    return float(min(int(np.count_nonzero(standardized)), train.n - 1) * shrinkage + 1)
