"""Training and held-out error as the training set grows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from service.arrays import Floats, Ints
from service.errors import InvalidError
from service.regression.data.training_data import TrainingData
from service.regression.estimation.design import PIECE_CELLS
from service.regression.estimation.predictors import loss_sums
from service.regression.resampling import Refit, Refitter, Sweep
from service.regression.spec import Candidate
from service.runtime.threads import parallel_map
from service.runtime.work import checkpoint, claim_memory

_DEFAULT_SIZES = 10


@dataclass
class LearningCurves:
    sizes: list[int]
    candidates: list[Candidate]
    # Each is (2, candidates, sizes): on the training rows, then on the held-out ones.
    mse: Floats
    deviance: Floats


def learning_curves(
    data: TrainingData, sweeps: Sequence[Sweep], sizes: Sequence[int] | None
) -> LearningCurves:
    refitter = Refitter(data, sweeps)
    splits = _splits(refitter)
    most = min(len(train) for train, _ in splits)
    if sizes is None:
        fewest = min(most, max(3, most // 20))
        sizes = np.unique(np.geomspace(fewest, most, _DEFAULT_SIZES).round().astype(int)).tolist()
    if max(sizes) > most:
        raise InvalidError(
            "invalid_option",
            f"`sizes` goes up to {max(sizes):,}, but a fold has only {most:,} rows to train on.",
        )

    def errors(task: tuple[int, tuple[Ints, Ints]]) -> tuple[Floats, Floats]:
        """Σ w·deviance and Σ w·residual² by side and candidate, and each side's Σ w."""
        size, (train, test) = task
        claim_memory(64 * (size + len(test)))
        sides = (train[:size], test)
        found = [
            _losses(each, len(sweep.alphas))
            for each, sweep in zip(refitter.refit(*sides), sweeps, strict=True)
        ]
        return np.concatenate(found, axis=-1), np.array(
            [refitter.batch.weights[rows].sum() for rows in sides]
        )

    tasks = [(size, split) for size in sizes for split in splits]
    sums, weights = (
        np.zeros((len(sizes), 2, 2, len(refitter.candidates))),
        np.zeros((len(sizes), 2, 1, 1)),
    )
    for done, (squares, weight) in enumerate(parallel_map(errors, tasks, refitter.parallel)):
        sums[done // len(splits)] += squares
        weights[done // len(splits), :, 0, 0] += weight
        checkpoint(done / len(tasks))
    deviance, mse = (sums / weights).transpose(2, 1, 3, 0)
    return LearningCurves(list(sizes), refitter.candidates, mse, deviance)


def _losses(refit: Refit, n_alphas: int) -> list[Floats]:
    """On the training rows and on the hold-out."""
    splits = refit.design.data.splits
    work = partial(loss_sums, refit.errors, max(64, PIECE_CELLS // n_alphas))
    return [refit.design.reduce(folds, work, np.add) for folds in (splits.training, splits.holdout)]


def _splits(refitter: Refitter) -> list[tuple[Ints, Ints]]:
    """Training rows in the order that they are taken, and the rows to test on."""
    batch, splits = refitter.batch, refitter.data.splits
    if len(batch.index(splits.holdout)):
        ranges = [(splits.training, splits.holdout)]
    elif splits.forward:
        ranges = [splits.split(splits.n_folds - 1)]
    else:
        ranges = [splits.split(fold) for fold in range(splits.n_folds)]
    claim_memory(24 * len(batch.order) * len(ranges))
    pairs = [(batch.index(train), batch.index(test)) for train, test in ranges]
    return [(train[np.argsort(batch.places[train])], test) for train, test in pairs]
