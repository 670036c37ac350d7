"""Splitting the error into variance and the rest, by refitting on bootstrap resamples.

A row is scored only by the fits that did not draw it, or by all of them if it is held out.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from service.arrays import Floats, Ints
from service.errors import THIS_ROW, InvalidError
from service.regression.data.training_data import TrainingData
from service.regression.resampling import IN_MEMORY, Refitter, Sweep
from service.regression.spec import Candidate
from service.runtime.kernels import INDEX, MATRIX, OUT_MATRIX, OUT_VECTOR, kernel
from service.runtime.threads import parallel_map
from service.runtime.work import checkpoint, claim_memory


@dataclass
class Spread:
    """Raw coefficients over the resamples, by term."""

    names: list[str]
    mean: Floats
    std: Floats
    selected: Floats


@dataclass
class Decomposition:
    candidate: Candidate
    variance: float
    bias2_plus_noise: float
    bias2: float | None
    noise: float | None
    spread: Spread


def decompose(
    data: TrainingData, sweeps: Sequence[Sweep], resamples: int, sample_size: int | None
) -> list[Decomposition]:
    refitter = Refitter(data, sweeps)
    batch, splits, n_candidates = refitter.batch, data.splits, len(refitter.candidates)
    pool, held_out = batch.index(splits.training), batch.index(splits.holdout)
    units = _units(data, pool)
    n_units = int(units.max()) + 1
    draws = n_units if sample_size is None else max(1, round(sample_size * n_units / len(pool)))
    claim_memory(8 * n_candidates * (6 * len(batch.y) + 3 * len(data.columns.names)))

    def resample(number: int) -> tuple[Ints, Floats, list[Floats]]:
        claim_memory(8 * (draws + len(batch.y) * (12 + 3 * n_candidates)))
        random = np.random.default_rng([data.spec.seed, number])
        times = np.bincount(random.integers(n_units, size=draws), minlength=n_units)[units]
        weights = batch.weights.copy()
        weights[pool] *= np.maximum(times, 1)
        test = held_out if len(held_out) else pool[times == 0]
        results = refitter.refit(pool[times > 0], test, weights)
        residuals = [each.errors(batch.rows(each.design.encoder, test))[0] for each in results]
        return test, np.hstack(residuals), [each.coefficients() for each in results]

    # Running counts, means and squares: of each row's residuals, and of each sweep's coefficients.
    counts, means, squares = np.zeros(len(batch.y)), *np.zeros((2, len(batch.y), n_candidates))
    tallies: list[_Tally] = []
    for done, (test, residuals, raws) in enumerate(
        parallel_map(resample, range(resamples), refitter.parallel)
    ):
        _accumulate(test, residuals, counts, means, squares)
        tallies = tallies or [_Tally(raw) for raw in raws]
        for tally, raw in zip(tallies, raws, strict=True):
            tally.add(raw)
        checkpoint(done / resamples)
    scored = np.flatnonzero(counts >= 2)
    if not len(scored):
        raise InvalidError(
            "too_few_rows",
            "No row was left out of two resamples. Raise `resamples`, or set `test_fraction`.",
        )
    shares = batch.weights[scored] / batch.weights[scored].sum()
    variance = shares @ (squares[scored] / counts[scored, None])
    rest, bias2, noise = shares @ means[scored] ** 2, None, None
    if (errors := _noise(data, scored)) is not None:
        bias2, noise = shares @ (means[scored] - errors[:, None]) ** 2, float(shares @ errors**2)
        rest = bias2 + noise
    spreads = [
        tally.spread(names, at)
        for tally, names in zip(tallies, refitter.term_names, strict=True)
        for at in range(len(tally.origin))
    ]
    return [
        Decomposition(
            candidate,
            variance[at],
            rest[at],
            None if bias2 is None else bias2[at],
            noise,
            spreads[at],
        )
        for at, candidate in enumerate(refitter.candidates)
    ]


class _Tally:
    """Running sums of raw coefficients, of shape (alphas, terms), about the first resample's."""

    def __init__(self, origin: Floats) -> None:
        self.origin, self.count = origin, 0
        self.sums, self.squares, self.nonzero = np.zeros((3, *origin.shape))

    def add(self, raw: Floats) -> None:
        self.count += 1
        self.sums += raw - self.origin
        self.squares += (raw - self.origin) ** 2
        self.nonzero += raw != 0

    def spread(self, names: list[str], at: int) -> Spread:
        shift = self.sums[at] / self.count
        variance = np.maximum(self.squares[at] - self.count * shift**2, 0) / (self.count - 1)
        return Spread(
            names, self.origin[at] + shift, np.sqrt(variance), self.nonzero[at] / self.count
        )


def _units(data: TrainingData, pool: Ints) -> Ints:
    """What is drawn: each row's group, or else the row itself."""
    if data.spec.group_column is None:
        return np.arange(len(pool))
    table = data.source.load(data.names, IN_MEMORY)
    in_pool = np.zeros(table.n_rows, dtype=bool)
    in_pool[pool] = True
    labels, inverse = data.splits.roles.groups(table, in_pool)
    by_row = np.unique(np.array(labels, dtype=object)[inverse], return_inverse=True)[1]
    return by_row[np.searchsorted(np.sort(pool), pool)]


def _noise(data: TrainingData, rows: Ints) -> Floats | None:
    """y less its noise-free value."""
    name, roles = data.spec.truth_column, data.splits.roles
    if name is None:
        return None
    table = data.source.load(data.names, IN_MEMORY)
    errors = (data.in_memory.y - roles.numbers(table, name))[rows]
    if np.isnan(errors).any():
        row = int(rows[np.isnan(errors)][0])
        raise InvalidError(
            "missing_value", f"In {THIS_ROW} the truth is missing.", row=row, column=name
        )
    return errors


@kernel(INDEX, MATRIX, OUT_VECTOR, OUT_MATRIX, OUT_MATRIX)
def _accumulate(
    rows: Ints, residuals: Floats, counts: Floats, means: Floats, squares: Floats
) -> None:
    """Welford's update of these rows' means and squares, which are (all rows, candidates)."""
    for at in range(len(rows)):
        i = rows[at]
        counts[i] += 1
        for j in range(residuals.shape[1]):
            offset = residuals[at, j] - means[i, j]
            means[i, j] += offset / counts[i]
            squares[i, j] += offset * (residuals[at, j] - means[i, j])
