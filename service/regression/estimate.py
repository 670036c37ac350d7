"""One solved point of a path, as the coefficients that predict and those that are reported."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from service.compiled import Floats
from service.regression.raw_units import RawUnits
from service.regression.scoring import Line
from service.regression.training import Training
from service.solver.penalty import Path
from service.solver.refinement import Refined, refine

# Least squares is refined when that is cheap, or when a term's variance is inflated this much.
_CHEAP_CELLS, _INFLATED = 100_000, 1e3


@dataclass
class Estimate:
    line: Line
    # On the stable terms, and zero for any that training did not see.
    slopes: Floats
    # The prediction at the training means.
    baseline: float
    raw_units: RawUnits
    # In the caller's units, with the intercept last.
    raw: Floats
    # Σ w·residual², where refinement has it to more digits than a plain pass would.
    squared_error: float | None

    @classmethod
    def of(cls, whole: Training, path: Path, is_least_squares: bool) -> "Estimate":
        encoder, scaling = whole.design.lens.encoder, whole.problem.scaling
        raw_units, refined = RawUnits(encoder), _refined(whole) if is_least_squares else None
        if refined is not None:
            terms = whole.least_squares.terms
            path = Path(terms, (refined.high * scaling.scale)[None, terms], path.kkt_residuals)
        line = Line.of(whole.fits(path), encoder.n_dense)
        slopes = np.where(whole.seen_terms, line.slopes, 0)
        at_means = float(scaling.mean[:-1] @ slopes)
        baseline = scaling.level(slopes) if scaling.intercept else at_means
        if refined is None:
            return cls(
                line,
                slopes,
                baseline,
                raw_units,
                raw_units.apply(np.append(slopes, baseline - at_means)),
                None,
            )
        return cls(
            line, slopes, baseline, raw_units, raw_units.exactly(refined), refined.squared_error
        )


def _refined(whole: Training) -> Refined | None:
    solution, design = whole.least_squares, whole.design
    is_cheap = design.sample.partition.n_train * whole.problem.n_terms <= _CHEAP_CELLS
    dense = solution.factor[: design.lens.encoder.n_dense]
    is_inflated = np.einsum("ij,ij->i", dense, dense).max(initial=0.0) > _INFLATED
    if not (is_cheap or is_inflated or design.lens.encoder.powers):
        return None
    refined = refine(
        solution, whole.problem.scaling, partial(design.reduce, whole.span, exact=True)
    )
    return refined if np.isfinite(refined.high + refined.low).all() else None
