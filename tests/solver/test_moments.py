"""Moments equal NumPy's, however the rows are split, merged or taken away."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from service.solver.downdated import DowndatedQuadratic
from service.solver.moments import Moments
from tests.oracles import problem
from tests.solver.problems import quadratic_of, rows_of


def seeded(seed, offset=0.0):
    random = np.random.default_rng(seed)
    n, d = random.integers(40, 700), random.integers(1, 30)
    X, y = problem(n, d, 0.5, seed)
    w, codes = random.uniform(0.1, 3, n), random.integers(4, size=n)
    dense = np.column_stack([X + offset - offset, np.eye(4)[codes], y])
    return rows_of(X + offset, y, w, codes, 4), dense, w


def assert_moments(moments, dense, w):
    assert moments.weight == pytest.approx(w.sum())
    assert_allclose(moments.cross, np.cov(dense.T, aweights=w, ddof=0) * w.sum(), atol=1e-9)


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("seed", range(6))
def test_merging_and_subtracting(seed, offset):
    rows, dense, w = seeded(seed, offset)
    head, tail = Moments.of(rows[:15]), Moments.of(rows[15:])
    total = head.copy().absorb(tail)
    assert_moments(total, dense, w)
    assert_moments(total.without(head), dense[15:], w[15:])


def test_a_subtraction_that_would_cancel_is_declined():
    X, y = problem(100, 2)
    X[0, 0] = 1e12
    rows = rows_of(X, y)
    assert Moments.of(rows).without(Moments.of(rows[:10])) is None
    assert DowndatedQuadratic.of(Moments.of(rows), rows[:10], np.zeros(3)) is None


@pytest.mark.parametrize("seed", range(6))
def test_every_form_of_a_fold_is_the_same_quadratic(seed):
    rows, dense, w = seeded(seed)
    dense, w, terms = dense[8:], w[8:], np.arange(rows.n_terms)
    covariance = np.cov(dense.T, aweights=w, ddof=0)
    std = np.sqrt(covariance.diagonal())[:-1]
    gram, target = covariance[:-1, :-1] / np.outer(std, std), covariance[-1, :-1] / std
    b = np.random.default_rng(seed).normal(size=(2, len(terms)))
    downdated = DowndatedQuadratic.of(Moments.of(rows), rows[:8], np.zeros(len(terms) + 1))
    for form in (quadratic_of(rows[8:], "gram"), quadratic_of(rows[8:], "rows"), downdated):
        assert_allclose(form.gram_of(terms, terms), gram, atol=1e-12)
        assert_allclose(form.gradients(terms, b), target - b @ gram, atol=1e-11)
