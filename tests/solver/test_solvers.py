"""Each solver on bare arrays, against the optimality conditions and closed forms."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from service.runtime.double_double import multiply, two_sum
from service.solver.by_level import LevelQuadratic
from service.solver.derivatives import BINOMIAL, fill_derivatives
from service.solver.least_squares import least_squares
from service.solver.leave_one_out import LeaveOneOut
from service.solver.penalized.path_solver import PathSolver
from service.solver.penalty import Penalty
from service.solver.refinement import refine
from tests.oracles import kkt, plain_cv, plain_fit, problem
from tests.solver.problems import quadratic_of, rows_of


def elastic_net(d, l1_ratio):
    return Penalty(np.full(d, 1.0 * l1_ratio), np.full(d, 1.0 - l1_ratio), np.zeros(d), np.ones(d))


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0.02, 0])
@pytest.mark.parametrize("form", ["gram", "rows"])
@pytest.mark.parametrize("shape", [(200, 12, 0.5), (80, 60, 0.99), (30, 700, 0.3)])
def test_paths_are_optimal(shape, form, l1_ratio):
    X, y = problem(*shape)
    d, w = X.shape[1], np.random.default_rng(0).uniform(0.2, 3, len(y))
    quadratic, alphas = quadratic_of(rows_of(X, y, w), form), np.geomspace(3, 3e-3, 15)
    path = PathSolver(quadratic, elastic_net(d, l1_ratio)).solve(alphas)
    for alpha, b in zip(
        alphas, path.on(np.arange(d)) * quadratic.scaling.inverse_scale[:-1], strict=True
    ):
        assert kkt(X, y, b, np.average(y - X @ b, weights=w), alpha, l1_ratio, w) < 1e-9


@pytest.mark.parametrize("form", ["gram", "rows"])
def test_the_largest_alpha_is_where_the_first_term_enters(form):
    solver = PathSolver(quadratic_of(rows_of(*problem(50, 8)), form), elastic_net(8, 1))
    path = solver.solve(solver.largest_alpha() * np.array([1 + 1e-6, 1 - 1e-6]))
    assert np.count_nonzero(path.coefficients, axis=1).tolist() == [0, 1]


@pytest.mark.parametrize("seed", range(6))
def test_no_term_of_a_wide_table_is_overlooked_between_the_ends_of_a_run(seed):
    X, y = problem(40, 2000, [0, 0.95][seed % 2], seed=seed)
    quadratic, ones = quadratic_of(rows_of(X, y), "rows"), np.ones(2000)
    signs = np.random.default_rng(seed).integers(-1, 2, 2000) * float(seed > 3)
    solver = PathSolver(quadratic, Penalty(ones, 0 * ones, signs, ones))
    alphas = solver.largest_alpha() * np.geomspace(1, 1e-3, 200)
    b = solver.solve(alphas).on(np.arange(2000))
    gradients = (quadratic.y - b @ quadratic.z.T) @ quadratic.z
    pulls = np.where(signs == 0, np.abs(gradients), signs * gradients)
    assert (pulls.max(axis=1) <= alphas * (1 + 1e-9)).all()


@pytest.mark.parametrize("intercept", [True, False])
def test_a_long_category_gives_the_same_quadratic_without_its_matrix(intercept):
    random, (X, y) = np.random.default_rng(0), problem(300, 4)
    codes = np.column_stack([random.integers(3, size=300), 3 + random.integers(49, size=300)])
    codes = np.column_stack([codes, 53 + random.integers(2, size=300)]) + 4
    rows = replace(
        rows_of(X + 100, y, random.uniform(0.1, 3, 300)), codes=codes.astype(np.int32), n_terms=59
    )
    whole = quadratic_of(rows, "gram", intercept)
    found = LevelQuadratic.of(rows, 1, range(7, 57), intercept, np.zeros(60))
    some, others = np.arange(0, 59, 2), np.arange(1, 59, 3)
    b = random.normal(size=(3, len(some)))
    assert_allclose(found.scaling.mean, whole.scaling.mean, atol=1e-13)
    assert_allclose(found.scaling.scale, whole.scaling.scale, atol=1e-13)
    assert_allclose(found.gram_of(some, others), whole.gram_of(some, others), atol=1e-13)
    assert_allclose(found.gradients(some, b), whole.gradients(some, b), atol=1e-12)


def test_the_start_does_not_change_the_answer():
    solver = PathSolver(quadratic_of(rows_of(*problem(60, 20, 0.9)), "gram"), elastic_net(20, 0.7))
    alphas, start = np.array([0.05]), np.random.default_rng(0).normal(size=20)
    assert_allclose(
        solver.solve(alphas, start).coefficients, solver.solve(alphas).coefficients, atol=1e-11
    )


@pytest.mark.parametrize("form", ["gram", "rows"])
@pytest.mark.parametrize("shape", [(100, 6), (12, 30)])
def test_least_squares_has_the_least_norm(shape, form):
    X, y = problem(*shape, 0.5)
    X[:, 4] = X[:, 0] - 2 * X[:, 1]
    rows = rows_of(X, y)
    quadratic = quadratic_of(rows, form)
    found = least_squares(quadratic, np.arange(shape[1]), lambda work, _: work(rows))
    expected = plain_fit(X, y, np.ones(len(y)), 0, 0)[0]
    assert_allclose(found.coefficients * quadratic.scaling.inverse_scale[:-1], expected, atol=1e-10)
    assert {0, 1, 4} <= set(found.dependent)


def test_refinement_recovers_an_ill_conditioned_polynomial():
    X = np.arange(21.0)[:, None] ** np.arange(1, 8)
    rows = rows_of(X, 1 + X.sum(axis=1))
    quadratic, read_rows = quadratic_of(rows, "gram"), lambda work, _: work(rows)
    refined = refine(
        least_squares(quadratic, np.arange(7), read_rows), quadratic.scaling, read_rows
    )
    assert_allclose(refined.high, 1, rtol=1e-13)


def test_leave_one_out_equals_refits_with_their_own_scaling():
    X, y = problem(40, 4, 0.5)
    quadratic, l2 = quadratic_of(rows_of(X, y), "rows"), np.full(4, 0.3)
    inverse = np.linalg.inv(quadratic.z.T @ quadratic.z + np.diag(l2))
    folds = LeaveOneOut(quadratic.z, quadratic.y, np.full(40, 1 / 40), True, True)
    coefficients, leverage, fitted = folds.textbook(np.linalg.cholesky(inverse), np.ones((1, 4)))
    more = folds.corrections(inverse[None], coefficients, l2[None])
    errors = folds.errors(leverage + more[0], fitted + more[1])
    assert np.mean(errors**2) == pytest.approx(plain_cv(X, y, np.arange(40), [0.3], 0)[0], rel=1e-9)


def test_double_double_sums_and_products_are_exact():
    for a, b in np.random.default_rng(0).normal(size=(50, 2)) * [1e8, 1e-3]:
        assert sum(map(Fraction, two_sum(a, b))) == Fraction(a) + Fraction(b)
        assert sum(map(Fraction, multiply(a, 0.0, b, 0.0))) == Fraction(a) * Fraction(b)


def test_the_compiled_derivatives_are_exact_far_into_the_tails():
    eta = np.append(np.linspace(-690, 690, 5001), np.random.default_rng(0).normal(size=5000))
    loss, score, curvature = np.empty((3, len(eta)))
    fill_derivatives(BINOMIAL, np.zeros(len(eta)), eta, loss, score, curvature)
    assert_allclose(
        [loss, -score, curvature],
        [np.logaddexp(0, eta), expit(eta), expit(eta) * expit(-eta)],
        2e-15,
    )
