"""Passes over the rows that measure moments."""

from collections.abc import Sequence
from functools import reduce

from service.features.encoder import Encoder
from service.regression.data.batch import Batch
from service.regression.data.splits import FoldRange
from service.regression.data.training_data import TrainingData
from service.regression.estimation.design import PIECE_CELLS, Design, row_pieces
from service.runtime.threads import parallel_map
from service.solver.moments import Moments


def measure(data: TrainingData, requests: Sequence[tuple[Encoder, FoldRange]]) -> list[Moments]:
    """The moments of each range of folds through its encoder, all from one pass."""

    def of_batch(batch: Batch) -> list[Moments]:
        tasks = [
            (at, encoder, index)
            for at, (encoder, folds) in enumerate(requests)
            # Each piece makes a terms × terms matrix, which a small one is not worth.
            for index in row_pieces(
                batch, folds, encoder, max(PIECE_CELLS, encoder.n_terms**2 // 2)
            )
        ]
        cells = len(batch.order) * requests[0][0].n_terms
        parts = parallel_map(
            lambda task: Moments.of(batch.rows(*task[1:])),
            tasks,
            len(tasks) > 1 and cells > 200_000,
        )
        found: dict[int, Moments] = {}
        for (at, _, _), part in zip(tasks, parts, strict=True):
            found[at] = found[at].absorb(part) if at in found else part
        return list(found.values())

    return data.reduce(of_batch, lambda left, right: list(map(Moments.absorb, left, right)))


def moments_of(design: Design, folds: FoldRange) -> Moments:
    return measure(design.data, [(design.encoder, folds)])[0]


def pooled(parts: Sequence[Moments]) -> Moments:
    return reduce(Moments.absorb, parts[1:], parts[0].copy())
