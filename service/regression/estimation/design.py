"""The design matrix: the training data as terms, visited a piece at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeVar

import numpy as np

from service.arrays import Floats, Ints
from service.columns.values import Columns
from service.errors import InvalidError
from service.features.encoder import Encoder
from service.regression.data.batch import Batch
from service.regression.data.splits import FoldRange
from service.regression.data.training_data import TrainingData
from service.runtime.threads import parallel_map
from service.solver.rows import Rows

Result = TypeVar("Result")

# A piece of rows this large is worth a thread, and small enough to encode without strain.
PIECE_CELLS = 1 << 20


@dataclass(frozen=True, slots=True)
class Design:
    """The table's rows through an encoder that was learned on the `training` folds alone."""

    data: TrainingData
    training: FoldRange
    encoder: Encoder
    # The levels that the caller chose to measure the others against.
    references: Sequence[int] = ()
    penalized: bool = False

    @property
    def floors(self) -> Floats:
        """As the encoder's.

        Under a penalty, a chosen reference is held at zero as a constant is.
        """
        if not (self.penalized and self.references):
            return self.encoder.floors
        floors = self.encoder.floors.copy()
        floors[with_crosses(self.encoder, self.references)] = np.inf
        return floors

    @property
    def columns(self) -> Columns:
        return self.data.columns

    def reduce(
        self,
        folds: FoldRange,
        work: Callable[[Rows], Result],
        merge: Callable[[Result, Result], Result],
        exact: bool = False,
    ) -> Result:
        """One pass over these folds. `exact` keeps what rounding takes from the powers."""
        encoder = self.encoder
        return self.data.reduce(
            lambda batch: over_pieces(
                row_pieces(batch, folds, encoder),
                lambda index: work(batch.rows(encoder, index, exact)),
                merge,
            ),
            merge,
        )

    def term_names(self) -> list[str]:
        return self.encoder.term_names(self.columns)

    def term_sources(self) -> list[tuple[str, ...]]:
        return self.encoder.term_sources(self.columns)


def with_crosses(encoder: Encoder, terms: Sequence[int]) -> Ints:
    """These terms, and the cross terms that have one of them as a factor."""
    own = np.array(terms, dtype=np.int64)
    if not encoder.crosses:
        return own
    crossed = np.flatnonzero(np.isin(encoder.cross_factors, own).any(axis=1))
    return np.append(own, encoder.cross_span.start + crossed)


def row_pieces(
    batch: Batch, folds: FoldRange, encoder: Encoder, least_cells: int = PIECE_CELLS
) -> list[Ints]:
    """The rows of these folds, in runs of at least `least_cells` once they are encoded."""
    index = batch.index(folds)
    if folds.stop - folds.start > 1 and len(index) > 10_000:
        # Memory is read fastest in order.
        is_all = len(index) == len(batch.y)
        index = np.arange(len(index)) if is_all else np.flatnonzero(np.bincount(index))
    width = encoder.n_dense + len(encoder.level_counts) + 1
    count = len(index) * width // least_cells
    return np.array_split(index, count) if count > 1 else [index]


def over_pieces(
    runs: Sequence[Ints], work: Callable[[Ints], Result], merge: Callable[[Result, Result], Result]
) -> Result:
    return reduce(merge, parallel_map(work, runs, len(runs) > 1))


def overflow() -> InvalidError:
    return InvalidError(
        "number_out_of_range",
        "The numbers grow too large for float64 along the way. Rescale the columns or the "
        "weights, or lower `degree`.",
    )
