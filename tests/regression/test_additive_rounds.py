"""What an additive fit keeps between its rounds changes no result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from service.regression.data.training_data import TrainingData
from service.regression.estimation.additive import bases, learner
from service.regression.estimation.additive.fitter import AdditiveFitter
from service.regression.spec import FitSpec, FoldSpec
from service.table import Table
from tests.regression.curved import curved


@pytest.mark.parametrize("sample_rows", [3000, 1500])
def test_a_kept_gram_matrix_gives_the_fit_that_measuring_it_again_does(monkeypatch, sample_rows):
    frame, truth = curved(3000)
    frame = frame.drop(columns="city").assign(y=np.random.default_rng(0).normal(truth, 0.3))
    monkeypatch.setattr(bases, "_SAMPLE_ROWS", sample_rows)

    def tables():
        table = Table.of_matrix(list(frame), frame.to_numpy())
        fitter = AdditiveFitter(TrainingData.of(table, FitSpec("y"), FoldSpec(2)))
        fitter.add_curves()
        fitter.add_pairs()
        assert fitter.best.number > 1
        return fitter.best.fit.predictor.values

    kept = tables()
    monkeypatch.setattr(learner, "kept_terms", lambda *_: 0)
    assert_allclose(kept, tables(), atol=1e-8)
