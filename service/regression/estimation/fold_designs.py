"""A design for each training set. Gap fills and feature maps are learned from its rows alone."""

from collections.abc import Sequence

import numpy as np

from service.arrays import Floats, Ints
from service.features.maps import FeatureMap
from service.features.statistics import FoldStatistics
from service.features.terms import TermSpec
from service.regression.data.batch import Batch
from service.regression.data.splits import FoldRange
from service.regression.data.training_data import TrainingData
from service.regression.estimation.design import Design


class FoldDesigns:
    def __init__(
        self, data: TrainingData, terms: TermSpec, penalized: bool, gappy: Ints | None = None
    ) -> None:
        """`gappy` fixes which columns get a gap indicator; by default, those with a gap."""
        self.data, self._terms, self._penalized = data, terms, penalized
        # The number columns whose statistics the encoder needs.
        self._measured = (
            np.union1d(data.maybe_gappy, list(terms.mapped)).astype(np.int64)
            if terms.mapped
            else data.maybe_gappy
        )
        self._statistics, self.gappy = None, self._measured[:0]
        if len(self._measured):
            self._statistics = _measure(data, terms.maps, self._measured)
            found = self._statistics.over(np.arange(data.splits.n_folds + 1)).has_gaps
            self.gappy = self._measured[found] if gappy is None else gappy
        self.differ = bool(len(self.gappy) or terms.mapped)
        self.full = self._learn(data.splits.training)

    @classmethod
    def of(cls, data: TrainingData, degree: int, penalized: bool) -> "FoldDesigns":
        terms = TermSpec.of(data.columns, degree, data.spec.interactions, data.spec.feature_maps)
        return cls(data, terms, penalized)

    def on(self, data: TrainingData) -> "FoldDesigns":
        """The same terms, learned from other rows."""
        return FoldDesigns(data, self._terms, self._penalized, self.gappy)

    def trained_on(self, training: FoldRange) -> Design:
        return (
            self._learn(training) if self.differ else Design(self.data, training, self.full.encoder)
        )

    def gappy_std(self, training: FoldRange) -> Floats:
        """The standard deviation, in these folds, of each column that has gaps."""
        assert self._statistics is not None
        std = self._statistics.over(training.folds()).std
        return std[np.searchsorted(self._measured, self.gappy)]

    def _learn(self, training: FoldRange) -> Design:
        spec = self.data.spec
        # A penalty on raw coefficients needs raw powers. Nothing else does.
        scaled = spec.standardize or not self._penalized
        statistics = self._statistics.over(training.folds()) if self._statistics else None
        encoder = self._terms.encoder(
            self._measured, statistics, self.gappy, scaled and spec.fit_intercept, scaled
        )
        return Design(self.data, training, encoder)


def _measure(data: TrainingData, maps: Sequence[FeatureMap], measured: Ints) -> FoldStatistics:
    columns = data.columns

    def of_batch(batch: Batch) -> FoldStatistics:
        values = batch.values
        for each in maps:
            each.check_domain(values, columns, batch.order, batch.first_row)
        return FoldStatistics.of(
            values.matrix, values.columns[measured], batch.weights, batch.order, batch.starts
        )

    return data.reduce(of_batch, FoldStatistics.merged)
