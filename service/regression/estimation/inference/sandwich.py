"""Covariances from the rows' own scores: robust (HC3), clustered (CR1) and Newey-West."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from service.arrays import Floats
from service.errors import InvalidError
from service.limits import MAX_GROUPS
from service.model.model import Covariance
from service.regression.data.histogram import Histogram
from service.regression.estimation.fold_solver import FoldSolver
from service.regression.estimation.inference.coordinates import Coordinates, Products
from service.regression.estimation.inference.products import sum_products
from service.regression.estimation.predictors import LinearPredictor
from service.runtime.work import claim_memory
from service.solver.by_level import add_by_code
from service.solver.rows import Rows

# A row with more leverage than this is fitted exactly, so its residual says nothing of its noise.
_FITTED_EXACTLY = 1 - 1e-8


@dataclass
class Spread:
    # Of the coordinates: a matrix, or a multiple of the identity.
    covariance: Products | float
    # Of the t distribution that tests use.
    freedom: float
    lags: int | None = None


def sandwich(
    full: FoldSolver,
    kind: Covariance,
    predictor: LinearPredictor,
    coordinates: Coordinates,
    n_rows: float,
    freedom: float,
    dispersion: float,
) -> Spread:
    design, data, n_eliminated = full.design, full.design.data, len(coordinates.eliminated)
    rank = n_eliminated + len(coordinates.constants)
    weight = float(data.fold_weights[:-1].sum())
    if kind == "robust":
        counts = data.spec.weight_kind == "frequency"
        sizes = partial(_robust_sizes, predictor, coordinates, weight, counts, dispersion / n_rows)
        return Spread(sum_products(design, full.scaling, coordinates, sizes), freedom)
    n_units = data.splits.n_training_units
    if n_units < 2:
        units = "groups" if kind == "cluster" else "times"
        raise InvalidError(
            "too_few_rows", f"`covariance` {kind} needs at least 2 different {units}."
        )
    claim_memory(8 * 6 * n_units * rank)
    scores = (
        design.reduce(
            design.training, partial(_by_unit, predictor, coordinates), Histogram.merged
        ).sums
        / weight
    )
    if kind == "cluster":
        correction = n_units / (n_units - 1) * (n_rows - 1) / freedom
        return Spread(Products.of(np.sqrt(correction) * scores, n_eliminated), float(n_units - 1))
    rho = _persistence(scores)
    lags = _lags(rho, n_units) if data.spec.lags is None else min(data.spec.lags, n_units - 1)
    # Bartlett's weights are what comes of summing the scores over every window of lags + 1 times.
    running = np.cumsum(
        np.vstack([np.zeros((lags + 1, rank)), scores, np.zeros((lags, rank))]), axis=0
    )
    windows = running[lags + 1 :] - running[: -lags - 1]
    # A t that matches the fixed-bandwidth critical values of Kiefer and Vogelsang (2005) at 5%,
    # widened by as much as simulations call for where the scores persist.
    matched = min(freedom, 1 + 0.8 * n_units / (lags + 1) / (1 + rho**2))
    return Spread(Products.of(windows / np.sqrt(lags + 1), n_eliminated), matched, lags)


def _robust_sizes(
    predictor: LinearPredictor, coordinates: Coordinates, weight: float, weights_count: bool,
    typical: float, rows: Rows,
) -> Iterator[tuple[slice, Floats, Floats]]:  # fmt: skip
    score, curvature = predictor.family.derivatives(rows.target, predictor.linear(rows))
    own = coordinates.own_of_rows(rows)[1]
    for part, u in coordinates.of_rows(rows):
        shares = rows.weights[part] / weight
        # The share of one observation: where weights count, a row stands for several.
        each = 1 / weight if weights_count else shares
        leverage = each * curvature[part] * (np.einsum("ij,ij->i", u, u) + own[part] ** 2)
        seen = each * (score[part] / np.maximum(1 - leverage, 1 - _FITTED_EXACTLY)) ** 2
        noise = np.where(leverage < _FITTED_EXACTLY, seen, typical * curvature[part])
        yield part, u, shares * noise


def _by_unit(predictor: LinearPredictor, coordinates: Coordinates, rows: Rows) -> Histogram:
    """Σ w·score·u for each group, or for each time in order."""
    assert rows.units is not None
    scores = rows.weights * predictor.family.derivatives(rows.target, predictor.linear(rows))[0]
    units, codes = np.unique(rows.units, return_inverse=True)
    sums = np.zeros((len(units), len(coordinates.constants)))
    for part, u in coordinates.of_rows(rows):
        u *= scores[part, None]
        add_by_code(codes[part], u, sums)
    if n_eliminated := len(coordinates.eliminated):
        places, own = coordinates.own_of_rows(rows)
        sums = np.pad(sums, ((0, 0), (n_eliminated, 0)))
        np.add.at(sums, (codes, places), scores * own)
    return Histogram(units, sums, 0, MAX_GROUPS + 1)


def _persistence(scores: Floats) -> float:
    """The largest correlation of a coordinate's scores from one time to the next."""
    squares = np.maximum(np.einsum("ij,ij->j", scores, scores), 1e-300)
    return min(
        0.99, float((np.einsum("ij,ij->j", scores[1:], scores[:-1]) / squares).max(initial=0.0))
    )


def _lags(rho: float, n_times: int) -> int:
    """Twice the bandwidth of Andrews (1991), which alone would make tests too bold."""
    andrews = 1.1447 * (n_times * (2 * rho / (1 - rho**2)) ** 2) ** (1 / 3)
    return int(min(max(2 * andrews, 4 * (n_times / 100) ** (2 / 9)), n_times / 2))
