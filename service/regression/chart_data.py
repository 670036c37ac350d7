"""The few points and curves that a model keeps for its report, in place of rows."""

import numpy as np

from service.arrays import Floats
from service.model.model import Compared, Scatter, Selected
from service.regression.selection.choice import CrossValidation
from service.runtime.kernels import INT, VECTOR, kernel
from service.solver.families import Gaussian

_POINTS, _STEPS, _PATHS = 600, 200, 10


def selected(cv: CrossValidation, standardized: Floats) -> Selected:
    choice = cv.chosen
    curve, fitter = choice.curve, choice.fitter
    path = curve.path
    # Terms that the chosen model leaves out rank by their size at the end of the path.
    sizes = np.abs(standardized[path.terms]) + 1e-6 * np.abs(path.coefficients[-1])
    largest = [at for at in np.argsort(-sizes)[:_PATHS].tolist() if sizes[at]]
    names = fitter.design.term_names()
    return Selected(
        selection=cv.search.selection,
        n_folds=len(fitter.data.test_folds),
        step=choice.step,
        alphas=curve.alphas,
        mean_mse=curve.squared_error.mean,
        se_mse=curve.squared_error.se,
        train_mse=curve.squared_error.train,
        deviances=None
        if isinstance(fitter.data.family, Gaussian)
        else (curve.deviance.mean, curve.deviance.se, curve.deviance.train),
        paths={names[path.terms[at]]: path.coefficients[:, at].copy() for at in largest},
    )


def comparison(cv: CrossValidation) -> list[Compared]:
    """Each curve's best point. Across scales, only the squared error is in the same units."""
    found = []
    for choice in cv.lowest:
        curve, data = choice.curve, choice.fitter.data
        is_chosen = curve is cv.chosen.curve
        step = cv.chosen.step if is_chosen else choice.step
        losses = curve.squared_error if cv.compares_scales else curve.deviance
        if np.isfinite(losses.mean[step]):
            found.append(
                Compared(
                    curve.estimator.method,
                    data.family.name,
                    data.spec.target_transform,
                    choice.degree,
                    float(losses.mean[step]),
                    float(losses.se[step]),
                    is_chosen,
                )
            )
    return found


def scatter(y: Floats, residuals: Floats, held_out: bool) -> Scatter:
    step = -(-len(y) // _POINTS) or 1
    predicted, residuals = _coarse(y - residuals, step), _coarse(residuals, step)
    order = predicted.argsort()
    return Scatter(held_out, predicted[order], residuals[order])


@kernel(VECTOR, INT)
def _coarse(values: Floats, step: int) -> Floats:
    drawn = values[::step].copy()
    grain = (drawn.max() - drawn.min()) / _STEPS if len(drawn) else 0.0
    return np.rint(drawn / grain) * grain if grain > 0 else drawn
