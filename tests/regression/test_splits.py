"""The shuffle, and which fold each row falls in."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

from service.regression.data.shuffle import shuffled_places
from service.regression.data.training_data import TrainingData
from service.regression.spec import FitSpec, FoldSpec
from service.table import Table
from tests.oracles import problem


@pytest.mark.parametrize("total", [1, 2, 7, 64, 1000, 4097, 70_001])
def test_the_shuffle_is_a_permutation_whatever_the_batches(total):
    places, cut = shuffled_places(0, total, total, 3), total // 3
    assert np.array_equal(np.sort(places), np.arange(total))
    assert np.array_equal(shuffled_places(cut, total - cut, total, 3), places[cut:])


def test_every_order_is_about_as_likely():
    orders = Counter(tuple(shuffled_places(0, 4, 4, seed)) for seed in range(6000))
    assert len(orders) == 24
    assert chisquare(list(orders.values())).pvalue > 1e-3


def test_neighbours_are_scattered():
    folds = shuffled_places(0, 100_000, 100_000, 0) // 10_000
    assert chisquare(np.bincount(10 * folds[1:] + folds[:-1])).pvalue > 1e-3


def folds_of(columns, folds, **options):
    """Each row's fold, with the hold-out as the highest and −1 for a row that is dropped."""
    table = Table.of_matrix(list(columns), np.column_stack(list(columns.values())))
    rows = TrainingData.of(table, FitSpec("y", **options), FoldSpec(folds)).in_memory
    found = np.full(table.n_rows, -1)
    found[rows.order] = np.repeat(np.arange(len(rows.starts) - 1), np.diff(rows.starts))
    return found


def noise(n, seed=0):
    return dict(zip("xy", np.random.default_rng(seed).normal(size=(2, n)), strict=True))


def test_shuffled_folds_are_even_and_skip_rows_with_no_target():
    columns = noise(103)
    columns["y"][[5, 50, 77]] = np.nan
    folds = folds_of(columns, 4, test_fraction=0.2)
    assert Counter(folds.tolist()) == {-1: 3, 0: 20, 1: 20, 2: 20, 3: 20, 4: 20}
    kept = {name: values[folds >= 0] for name, values in columns.items()}
    assert np.array_equal(folds_of(kept, 4, test_fraction=0.2), folds[folds >= 0])


@pytest.mark.parametrize("seed", range(5))
def test_time_folds_follow_each_other(seed):
    times = np.random.default_rng(seed).integers(-20, 20, 300).astype(float)
    folds = folds_of(noise(300, seed) | {"t": times}, 3, time_column="t", test_fraction=0.25)
    assert set(folds) == set(range(5))
    assert all(times[folds == at].max() < times[folds == at + 1].min() for at in range(4))


@pytest.mark.parametrize("seed", range(5))
def test_a_group_is_in_one_fold_and_folds_are_balanced(seed):
    groups = np.random.default_rng(seed).integers(0, 30, 400).astype(float)
    folds = folds_of(noise(400, seed) | {"g": groups}, 5, group_column="g", seed=seed)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert np.ptp(np.bincount(folds)) <= np.bincount(groups.astype(int)).max()


def test_excluded_rows_are_as_good_as_absent(api):
    X, y = problem(40, 3)
    rest = api.fit(X=X[2:], y=y[2:])["coefficients"]
    assert api.fit(X=X, y=y, exclude_rows=[1, 0])["coefficients"] == pytest.approx(rest, 1e-10)
    assert "the last row is 39" in api.refused("/fit", X=X, y=y, exclude_rows=[40])["detail"]
