"""The fitter that a request calls for."""

from service.regression.data.training_data import TrainingData
from service.regression.estimation.additive.estimate import additive_estimate
from service.regression.estimation.additive.fitter import AdditiveFitter
from service.regression.estimation.estimate import Estimate
from service.regression.estimation.fitter import Fitter
from service.regression.estimation.fold_designs import FoldDesigns
from service.regression.estimation.gaussian.fitter import GaussianFitter
from service.regression.estimation.gaussian.log_fitter import LogFitter
from service.regression.estimation.glm.fitter import GlmFitter
from service.regression.spec import Estimator
from service.solver.families import GAUSSIAN, Gaussian
from service.solver.penalty import Path


def make_fitter(data: TrainingData, degree: int, penalized: bool) -> Fitter:
    designs = FoldDesigns.of(data, degree, penalized)
    if data.family == GAUSSIAN:
        return GaussianFitter(designs)
    return LogFitter(designs) if isinstance(data.family, Gaussian) else GlmFitter(designs)


def make_estimate(
    fitter: Fitter | AdditiveFitter, estimator: Estimator, alpha: float, path: Path
) -> Estimate:
    if isinstance(fitter, AdditiveFitter):
        return additive_estimate(fitter.design, fitter.best.fit)
    return fitter.estimate(estimator, alpha, path)
