"""A design for each training set. Gap fills and feature maps are learned from its rows alone."""

from collections.abc import Mapping, Sequence

import numpy as np

from service.arrays import Floats, Ints
from service.columns.levels import LevelIndex
from service.columns.values import Columns
from service.errors import InvalidError, listed, shown
from service.features.encoder import Encoder
from service.features.maps import FeatureMap
from service.features.offsets import Offset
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
        needed = [*terms.mapped, *(each.column for each in terms.offsets)]
        self._measured = (
            np.union1d(data.maybe_gappy, needed).astype(np.int64) if needed else data.maybe_gappy
        )
        self._statistics, self.gappy = None, self._measured[:0]
        if len(self._measured):
            self._statistics = _measure(data, [*terms.maps, *terms.offsets], self._measured)
            found = self._statistics.over(np.arange(data.splits.n_folds + 1)).has_gaps
            self.gappy = self._measured[found] if gappy is None else gappy
        self.differ = bool(len(self.gappy) or terms.mapped)
        self.full = self._learn(data.splits.training)

    @classmethod
    def of(cls, data: TrainingData, degree: int, penalized: bool) -> "FoldDesigns":
        spec, columns = data.spec, data.columns
        offsets = _offsets(data)
        skipped = set(spec.offset_names).difference(spec.features or ()) if offsets else ()
        terms = TermSpec.of(columns, degree, spec.interactions, spec.feature_maps, offsets, skipped)
        return cls(data, terms, penalized)

    def on(self, data: TrainingData) -> "FoldDesigns":
        """The same terms, learned from other rows."""
        return FoldDesigns(data, self._terms, self._penalized, self.gappy)

    def trained_on(self, training: FoldRange) -> Design:
        if self.differ:
            return self._learn(training)
        return Design(self.data, training, self.full.encoder, self.full.references, self._penalized)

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
        references = _references(spec.references, self.data.columns, encoder)
        return Design(self.data, training, encoder, references, self._penalized)


def unfilled_design(data: TrainingData) -> Design:
    """Every column as it was read, gaps and all, for a model that makes its own terms."""
    columns, offsets = data.columns, _offsets(data)
    if offsets:
        _measure(data, offsets, np.zeros(0, np.int64))  # Which checks their cells.
    counts, plain = (
        [len(columns.reading(name).levels) for name in columns.categories],
        np.arange(len(columns.numbers)),
    )
    encoder = Encoder(np.full(len(plain), np.nan), plain, None, [], plain[:0], counts, [], offsets)
    return Design(data, data.splits.training, encoder)


def _offsets(data: TrainingData) -> list[Offset]:
    named = ((data.spec.offset_column, False), (data.spec.exposure_column, True))
    return [
        Offset(data.columns.numbers.index(name), is_exposure)
        for name, is_exposure in named
        if name is not None
    ]


def _references(wanted: Mapping[str, str], columns: Columns, encoder: Encoder) -> list[int]:
    terms = []
    for name, level in wanted.items():
        levels = columns.reading(name).levels
        at = LevelIndex(levels).find(level.strip())
        if at < 0:
            known = (
                f"its levels are {listed(filter(None, levels))}"
                if levels
                else "it is no category. Name it in `categorical`"
            )
            raise InvalidError(
                "invalid_option",
                f"`references` gives {shown(level)} for {shown(name)}, but {known}.",
                column=name,
            )
        if encoder.level_counts:
            terms.append(encoder.level_spans[columns.categories.index(name)].start + at)
    return terms


def _measure(
    data: TrainingData, maps: Sequence[FeatureMap | Offset], measured: Ints
) -> FoldStatistics:
    columns = data.columns

    def of_batch(batch: Batch) -> FoldStatistics:
        values = batch.values
        for each in maps:
            each.check_domain(values, columns, batch.order, batch.first_row)
        return FoldStatistics.of(
            values.matrix, values.columns[measured], batch.weights, batch.order, batch.starts
        )

    return data.reduce(of_batch, FoldStatistics.merged)
