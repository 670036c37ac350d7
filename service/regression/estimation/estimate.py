"""One point of a path on all training rows, with all that a model needs to know of it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import add

import numpy as np

from service.arrays import Floats
from service.features.additive import Additive
from service.features.raw_units import RawUnits
from service.model.model import Inference
from service.regression.estimation.driver import run_one
from service.regression.estimation.fold_solver import FoldSolver
from service.regression.estimation.inference.standard_errors import standard_errors
from service.regression.estimation.metrics import Scores, score
from service.regression.estimation.predictors import (
    LinearPredictor,
    PathPredictor,
    RowPredictor,
    seen_terms,
)
from service.runtime.kernels import MATRIX, OUT_MATRIX, VECTOR, kernel
from service.solver.families import LogGaussian
from service.solver.least_squares import LeastSquares
from service.solver.linalg.elementary import exp
from service.solver.passes import Pass, Passes
from service.solver.penalty import Path
from service.solver.refinement import Refined
from service.solver.rows import Rows

# In `log_factors`, as a multiple of a typical row's.
_LARGEST_SAY = 10.0


@dataclass
class Estimate:
    predictor: RowPredictor
    # (terms,), on the encoder's terms; zero for any that training did not see.
    slopes: Floats
    # The linear predictor at the training means, without offsets.
    baseline: float
    # (terms + 1,), in the caller's units, with the intercept last.
    raw: Floats
    raw_units: RawUnits
    kkt_residual: float
    scores: Scores
    # How many numbers the fit chose, allowing for what a ridge penalty takes back.
    model_freedom: float = 0.0
    # The level of each category that the others are measured against.
    references: Sequence[int] = ()
    # Of the terms with no penalty: those that depend on each other, and those with no finite
    # optimum.
    dependent: Sequence[int] = ()
    separated: Sequence[int] = ()
    inference: Inference | None = None
    # An additive model's tables, which stand in for the slopes.
    additive: Additive | None = None
    # By set of columns, the standard deviation of its effect, where the slopes do not tell it.
    importances: Mapping[frozenset[str], float] = field(default_factory=dict)


def finish(full: FoldSolver, path: Path, refined: Refined | None = None) -> Estimate:
    """With a last pass over the rows."""
    design, scaling, fit = full.design, full.scaling, full.predictor(path)
    predictor = LinearPredictor.of(fit, design.data.family)
    if isinstance(predictor.family, LogGaussian):
        predictor.log_factor = float(run_one(design, log_factors(fit))[0])
    slopes = np.where(seen_terms(design.encoder, scaling), predictor.slopes, 0)
    at_means, raw_units = float(scaling.mean[:-1] @ slopes), RawUnits(design.encoder)
    baseline = fit.at_centre(slopes) if scaling.intercept else at_means
    raw = (
        raw_units.exactly(refined)
        if refined
        else raw_units.apply(np.append(slopes, baseline - at_means))
    )
    residual, scores = float(path.kkt_residuals[0]), score(design, predictor)
    return Estimate(
        predictor,
        slopes,
        baseline,
        raw,
        raw_units,
        residual,
        scores,
        references=design.references,
        importances=_importances(full, slopes),
    )


def _importances(full: FoldSolver, slopes: Floats) -> dict[frozenset[str], float]:
    encoder, scaling = full.design.encoder, full.scaling
    if encoder.is_linear:
        return {}
    groups, sources = defaultdict(list), full.design.term_sources()
    for term in np.flatnonzero(slopes[: encoder.n_dense]).tolist():
        groups[frozenset(sources[term])].append(term)
    found, uncentred = {}, scaling.mean - scaling.centre
    for names, members in groups.items():
        terms = np.array(members)
        b, mean = slopes[terms] * scaling.scale[terms], uncentred[terms] @ slopes[terms]
        found[names] = float(
            np.sqrt(max(b @ full.quadratic.gram_of(terms, terms) @ b - mean**2, 0))
        )
    return found


def with_inference(
    full: FoldSolver, found: Estimate, solution: LeastSquares, squared_error: float | None = None
) -> Estimate:
    """For a fit with no penalty.

    Least squares may know its Σ w·residual² better than a pass can.
    """
    found.model_freedom = solution.rank + 1
    found.references, found.dependent = full.references, solution.dependent.tolist()
    if not full.penalties.signs.any():
        assert isinstance(found.predictor, LinearPredictor)
        found.inference = standard_errors(
            full, solution, found.predictor, found.raw_units, found.separated, squared_error
        )
    return found


def log_factors(fits: PathPredictor) -> Passes[Floats]:
    """The log of the mean of y / exp(fit), without which a fit of log y would predict a median.

    A row counts by the size of its prediction, so that predictions sum to the targets; but only up
    to a limit, or a few huge ones would decide alone.
    """
    sums = yield Pass(partial(_totals, fits), add)
    return np.asarray(np.log(sums[0] / sums[1]))


def _totals(fits: PathPredictor, rows: Rows) -> Floats:
    totals = np.zeros((2, len(fits.slopes)))
    for tile in fits.tiles(rows):
        exposures = tile.weights if tile.offsets is None else tile.weights * np.exp(tile.offsets)
        _add_totals(fits.deviations(tile), tile.weights * tile.target, exposures, totals)
    totals[1] *= np.exp(fits.intercepts)
    return totals


@kernel(MATRIX, VECTOR, VECTOR, OUT_MATRIX, fuse=True, lean=True)
def _add_totals(deviations: Floats, targets: Floats, exposures: Floats, totals: Floats) -> None:
    seen, predicted = totals[0], totals[1]
    for i in range(len(targets)):
        row, target, exposure = deviations[i], targets[i], exposures[i]
        for at in range(len(row)):
            size = exp(row[at])
            say = size if size < _LARGEST_SAY else _LARGEST_SAY
            seen[at] += target * (say / size)
            predicted[at] += exposure * say
