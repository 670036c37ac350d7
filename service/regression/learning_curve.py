"""Training and held-out error as the training set grows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from service.compiled import Floats, Ints
from service.errors import InvalidError
from service.regression.resampling import Refitter, Setting, Sweep
from service.regression.sample import Sample
from service.work import checkpoint, parallel_map

_DEFAULT_SIZES = 10


@dataclass
class LearningCurves:
    sizes: list[int]
    settings: list[Setting]
    # By setting and size.
    train_mse: Floats
    test_mse: Floats


def learning_curves(
    sample: Sample, sweeps: Sequence[Sweep], sizes: Sequence[int] | None
) -> LearningCurves:
    refitter = Refitter(sample, sweeps)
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
        """Σ w·residual² by side and setting, and each side's Σ w."""
        size, (train, test) = task
        sides = (train[:size], test)
        found = [
            [
                whole.squared_errors(whole.fits(path), span, None)
                for span in (whole.span, whole.design.sample.partition.holdout)
            ]
            for whole, path in refitter.refit(*sides)
        ]
        return np.hstack(found), np.array([refitter.frame.weights[rows].sum() for rows in sides])

    tasks = [(size, split) for size in sizes for split in splits]
    sums, weights = np.zeros((len(sizes), 2, len(refitter.settings))), np.zeros((len(sizes), 2, 1))
    for done, (squares, weight) in enumerate(parallel_map(errors, tasks, refitter.parallel)):
        sums[done // len(splits)] += squares
        weights[done // len(splits), :, 0] += weight
        checkpoint(done / len(tasks))
    train_mse, test_mse = (sums / weights).transpose(1, 2, 0)
    return LearningCurves(list(sizes), refitter.settings, train_mse, test_mse)


def _splits(refitter: Refitter) -> list[tuple[Ints, Ints]]:
    """Training rows in the order that they are taken, and the rows to test on."""
    frame, partition = refitter.frame, refitter.sample.partition
    if len(frame.index(partition.holdout)):
        spans = [(partition.training, partition.holdout)]
    elif partition.forward:
        spans = [partition.split(partition.n_cells - 1)]
    else:
        spans = [partition.split(cell) for cell in range(partition.n_cells)]
    pairs = [(frame.index(train), frame.index(test)) for train, test in spans]
    return [(train[np.argsort(frame.places[train])], test) for train, test in pairs]
