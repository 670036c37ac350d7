"""The fitter that a request calls for."""

from service.regression.data.training_data import TrainingData
from service.regression.estimation.fitter import Fitter
from service.regression.estimation.fold_designs import FoldDesigns
from service.regression.estimation.gaussian.fitter import GaussianFitter


def make_fitter(data: TrainingData, degree: int, penalized: bool) -> Fitter:
    return GaussianFitter(FoldDesigns.of(data, degree, penalized))
