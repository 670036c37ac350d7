"""How far each column of new rows has moved from training, and what that does to predictions.

Every test asks whether some set of bins holds another share of the rows than it did. It is a
two-sample test, because the training rows are a sample too. The chance of a 2 × 2 table with
likelihood-ratio statistic G is taken as exp(−G / 2), Chernoff's bound, which unlike the chi-squared
approximation is safe for a few rows. All tests of all columns share one chance of a false alarm.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import hypot, log
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import rel_entr

from service.arrays import Floats
from service.columns.values import Values
from service.limits import LARGEST_NUMBER
from service.model.effects import effects_of, term_spreads
from service.model.flags import far_limits
from service.model.model import Model, Profile
from service.model.prediction import Predictor, PredictSpec
from service.model.profile import count_levels, count_numbers, estimated_profile, level_bins

Change = Literal["values", "levels", "gaps", "unseen_levels"]

_FALSE_ALARMS = 0.04
# However many rows prove it, a smaller change in a share, or in a mean over its spread, is no news.
_LEAST_CHANGE, _LEAST_MEAN_SHIFT = 0.05, 0.2
# A few rows far outside the training range already do harm.
_LEAST_FAR_OUT = 0.005
# More rows than this add nothing to a comparison with the few that a profile counts.
_SAMPLE_ROWS, _SAMPLE_CELLS = 10_000, 1 << 21
_EXPLAINED_ROWS = 2_000


@dataclass
class Drift:
    column: str
    # The largest change in the share of rows that some set of bins holds.
    score: float
    # What has changed beyond chance, if anything.
    change: Change | None
    # How far the column's contribution has moved, in its mean and its spread together.
    shift: float


class Sample:
    """An even sample of the rows so far, whatever batches they came in."""

    def __init__(self, n_columns: int) -> None:
        self._size = min(_SAMPLE_ROWS, max(100, _SAMPLE_CELLS // n_columns))
        self._random, self._lots = np.random.default_rng(0), np.zeros(0)
        self.values: Values | None = None

    def add(self, values: Values) -> None:
        lots = self._random.random(len(values.matrix))
        is_full = len(self._lots) == self._size
        rows = np.flatnonzero(lots < self._lots[-1]) if is_full else np.arange(len(lots))
        rows = rows[np.argsort(lots[rows])[: self._size]]
        drawn, lots = values.take(rows), np.append(self._lots, lots[rows])
        order = np.argsort(lots, kind="stable")[: self._size]
        self.values = drawn if self.values is None else self.values.joined(drawn).take(order)
        self._lots = lots[order]


class _Test(NamedTuple):
    change: Change
    # Of shape (columns, sets): the rows that each set of bins holds, in training and now.
    before: Floats
    after: Floats
    # The log of the number of sets that these were picked from.
    choice: float
    least: float = _LEAST_CHANGE


def drift_of(predictor: Predictor, sample: Values) -> list[Drift]:
    """Columns that have drifted come first, and each part is by falling `shift`."""
    model, n_rows = predictor.model, len(sample.matrix)
    profile, columns = model.profile or estimated_profile(model), model.columns
    # Each column has up to four kinds of test.
    bar = log(4 * len(columns.names) / _FALSE_ALARMS)
    verdicts = (
        _judged(*_number_tests(model, profile, sample), n_rows, bar) if columns.numbers else []
    )
    if model.profile is None:
        for at in _moved_means(model, sample, bar):
            verdicts[at] = verdicts[at][0], verdicts[at][1] or "values"
    for name, before, codes in zip(
        columns.categories, profile.categories, sample.codes.T, strict=True
    ):
        counts = count_levels(columns.reading(name).levels, codes)
        verdicts += _judged(*_level_tests(before.astype(float), *counts), n_rows, bar)
    shifts = _shifts(predictor, profile, sample)
    found = [
        Drift(name, score, change, shifts[name])
        for name, (score, change) in zip(
            [*columns.numbers, *columns.categories], verdicts, strict=True
        )
    ]
    return sorted(found, key=lambda each: (each.change is None, -each.shift, -each.score))


def _number_tests(model: Model, profile: Profile, sample: Values) -> tuple[list[_Test], Floats]:
    n_columns = sample.matrix.shape[1]
    before = profile.numbers.reshape(n_columns, -1).astype(float)
    rows, edges = np.arange(len(sample.matrix)), profile.edges.reshape(n_columns, -1)
    after = count_numbers(sample.matrix, rows, sample.columns, edges).astype(float)

    def runs(counts: Floats) -> Floats:
        """Every run of neighbouring bins."""
        totals = np.cumsum(np.pad(counts[:, :-1], ((0, 0), (1, 0))), axis=1)
        start, stop = np.triu_indices(totals.shape[1], 1)
        return np.asarray(totals[:, stop] - totals[:, start])

    values = runs(before), runs(after)
    lowest, highest = far_limits(model)
    far_out = ((sample.matrix < lowest) | (sample.matrix > highest)).sum(axis=0, dtype=float)[
        :, None
    ]
    return [
        _Test("gaps", before[:, -1:], after[:, -1:], 0.0),
        _Test("values", *values, log(values[0].shape[1])),
        _Test("values", 0 * far_out, far_out, 0.0, _LEAST_FAR_OUT),
    ], before.sum(axis=1)


def _level_tests(
    counts: Floats, by_level: np.ndarray, n_gaps: int, n_unseen: int
) -> tuple[list[_Test], Floats]:
    before, gaps, singles = counts[:-2], counts[-2], counts[-1]
    n_before, n_after = counts[:-1].sum(), by_level.sum() + n_gaps + n_unseen
    # Levels that occurred once stand for those not yet seen (Good and Turing), and fill all bins.
    after = level_bins(by_level) + n_unseen / len(before)
    has_grown = after * n_before > before * n_after
    unseen = max(n_unseen, singles * n_after / max(n_before, 1))  # Only more than expected count.
    tests = [
        ("gaps", [gaps], [n_gaps], 0.0),
        ("unseen_levels", [singles], [unseen], 0.0),
        ("levels", before, after, log(len(before))),
        ("levels", [before @ has_grown], [after @ has_grown], len(before) * log(2)),
    ]
    return [
        _Test(change, np.array([a], float), np.array([b], float), choice)  # type: ignore[arg-type]
        for change, a, b, choice in tests
    ], np.array([n_before])


def _judged(
    tests: list[_Test], n_before: Floats, n_after: int, bar: float
) -> list[tuple[float, Change | None]]:
    """Each column's score, and the first kind of change that is both proven and large."""
    scores, changes = np.zeros(len(n_before)), np.full(len(n_before), None)
    is_known, n_before = n_before[:, None] > 0, np.maximum(n_before, 1)[:, None]
    for test in reversed(tests):
        before, after = test.before / n_before, test.after / n_after
        pooled = (test.before + test.after) / (n_before + n_after)
        evidence = n_before * _divergence(before, pooled) + n_after * _divergence(after, pooled)
        sizes = np.abs(after - before) * is_known
        changes[((evidence > bar + test.choice) & (sizes >= test.least)).any(1)] = test.change
        scores = np.maximum(scores, sizes.max(axis=1))
    return list(zip(scores.tolist(), changes.tolist(), strict=True))


def _divergence(share: Floats, other: Floats) -> Floats:
    share, other = share.clip(0, 1), other.clip(1e-12, 1 - 1e-12)
    return np.asarray(rel_entr(share, other) + rel_entr(1 - share, 1 - other))


def _moved_means(model: Model, sample: Values, bar: float) -> Iterator[int]:
    """With no profile, the number columns' means and spreads are all that is known of them."""
    plain = model.encoder.plain
    means, spreads = model.mean[: len(plain)], term_spreads(model)[: len(plain)]
    cells = sample.matrix[:, plain]
    cells = np.where(np.isnan(cells), means, cells)
    # The larger spread, because a small sample of a skewed column understates its own.
    spreads = np.maximum(spreads, cells.std(axis=0))
    by_chance = np.sqrt(2 * bar * (1 / len(cells) + 1 / model.train.n))
    least = max(by_chance, _LEAST_MEAN_SHIFT) * spreads + 1e-6 * np.abs(means)
    yield from plain[np.abs(cells.mean(axis=0) - means) > least].tolist()


def _shifts(predictor: Predictor, profile: Profile, sample: Values) -> dict[str, float]:
    """In training a contribution has a mean of zero, and the spread that its effects have."""
    model, names = predictor.model, predictor.model.feature_names
    n_rows = min(_EXPLAINED_ROWS, max(100, 2 * _SAMPLE_CELLS // max(model.encoder.n_terms, 1)))
    explained = sample.take(np.arange(min(n_rows, len(sample.matrix))))
    contributions = predictor.apply(explained, PredictSpec(explain=True, linked=True)).contributions
    assert contributions is not None
    contributions = np.nan_to_num(contributions).clip(-LARGEST_NUMBER, LARGEST_NUMBER)
    centres, spreads = dict.fromkeys(names, 0.0), dict.fromkeys(names, 0.0)
    for effect in effects_of(model):
        for name in effect.columns:
            spreads[name] = hypot(spreads[name], effect.importance / len(effect.columns))
    for each in model.encoder.offsets:  # These are not centred, so their quantiles stand in.
        name = model.columns.numbers[each.column]
        edges = profile.edges.reshape(len(model.low), -1)[each.column]
        added = np.log(edges) if each.is_exposure else edges
        centres[name], spreads[name] = added.mean(), hypot(spreads[name], added.std())
    means, stds = contributions.mean(axis=1).tolist(), contributions.std(axis=1).tolist()
    return {
        name: hypot(mean - centres[name], std - spreads[name])
        for name, mean, std in zip(names, means, stds, strict=True)
    }
