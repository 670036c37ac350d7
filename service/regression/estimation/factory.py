"""The fitter that a request calls for."""

from service.regression.data.training_data import TrainingData
from service.regression.estimation.fitter import Fitter
from service.regression.estimation.fold_designs import FoldDesigns
from service.regression.estimation.gaussian.fitter import GaussianFitter
from service.regression.estimation.gaussian.log_fitter import LogFitter
from service.regression.estimation.glm.fitter import GlmFitter
from service.solver.families import GAUSSIAN, Gaussian


def make_fitter(data: TrainingData, degree: int, penalized: bool) -> Fitter:
    designs = FoldDesigns.of(data, degree, penalized)
    if data.family == GAUSSIAN:
        return GaussianFitter(designs)
    return LogFitter(designs) if isinstance(data.family, Gaussian) else GlmFitter(designs)
