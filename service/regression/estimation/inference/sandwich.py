"""Covariances from the rows' own scores: robust (HC3), clustered (CR1) and Newey-West."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from operator import add

import numpy as np

from service.arrays import Floats
from service.errors import InvalidError
from service.limits import MAX_GROUPS
from service.model.model import Covariance
from service.regression.data.histogram import Histogram
from service.regression.estimation.design import Design
from service.regression.estimation.inference.coordinates import Coordinates, Products
from service.regression.estimation.predictors import LinearPredictor
from service.runtime.threads import parallel_map
from service.runtime.work import claim_memory
from service.solver.by_level import add_by_code
from service.solver.moments import Moments
from service.solver.rows import Rows

# A row with more leverage than this is fitted exactly, so its residual says nothing of its noise.
_FITTED_EXACTLY = 1 - 1e-8
_MANY_TERMS = 200

# Some rows at a time: which they are, their shared coordinates, and how much each u·uᵀ counts.
_Sizes = Callable[[Rows], Iterator[tuple[slice, Floats, Floats]]]


@dataclass
class Spread:
    # Of the coordinates: a matrix, or a multiple of the identity.
    covariance: Products | float
    # Of the t distribution that tests use.
    freedom: float
    lags: int | None = None


def sandwich(
    design: Design,
    kind: Covariance,
    predictor: LinearPredictor,
    coordinates: Coordinates,
    n_rows: float,
    freedom: float,
    dispersion: float,
    is_well_conditioned: bool,
) -> Spread:
    data, n_absorbed = design.data, len(coordinates.absorbed)
    rank = n_absorbed + len(coordinates.constants)
    weight = float(data.fold_weights[:-1].sum())
    if kind == "robust":
        counts = data.spec.weight_kind == "frequency"
        sizes = partial(_robust_sizes, predictor, coordinates, weight, counts, dispersion / n_rows)
        is_sparse = not n_absorbed and rank > max(_MANY_TERMS, 4 * design.encoder.n_dense)
        if is_sparse and is_well_conditioned:
            return Spread(_from_moments(design, coordinates, sizes), freedom)
        work = partial(_products, coordinates, sizes)
        return Spread(design.reduce(design.training, work, add), freedom)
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
        return Spread(Products.of(np.sqrt(correction) * scores, n_absorbed), float(n_units - 1))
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
    return Spread(Products.of(windows / np.sqrt(lags + 1), n_absorbed), matched, lags)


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


def _products(coordinates: Coordinates, sizes: _Sizes, rows: Rows) -> Products:
    n_absorbed, width = len(coordinates.absorbed), len(coordinates.constants)
    found = Products(np.zeros((width, width)), np.zeros((n_absorbed, width)), np.zeros(n_absorbed))
    places, own = coordinates.own_of_rows(rows)
    for part, u, size in sizes(rows):
        if n_absorbed:
            add_by_code(places[part], u * (size * own[part])[:, None], found.across)
            np.add.at(found.own, places[part], size * own[part] ** 2)
        u *= np.sqrt(size)[:, None]
        found.shared += u.T @ u
    return found


def _from_moments(design: Design, coordinates: Coordinates, sizes: _Sizes) -> Products:
    """The same sum, taken over the terms, where a level costs nothing in the rows that lack it."""

    def measure(rows: Rows) -> Moments:
        weights = np.concatenate([np.zeros(0), *(size for *_, size in sizes(rows))])
        return Moments.of(replace(rows, weights=np.maximum(weights, 1e-300)))

    moments, slopes = design.reduce(design.training, measure, Moments.absorb), coordinates.slopes
    offset = (moments.origin - coordinates.centre) + moments.shift
    mean = coordinates.constants + offset[:-1] @ slopes
    found = Products.of(np.sqrt(moments.weight) * mean[None], 0)

    def add_some(part: slice) -> None:
        found.shared[part] += slopes[:, part].T @ moments.cross[:-1, :-1] @ slopes

    parts = [slice(at, at + 500) for at in range(0, len(mean), 500)]
    list(parallel_map(add_some, parts, len(parts) > 1))
    return found


def _by_unit(predictor: LinearPredictor, coordinates: Coordinates, rows: Rows) -> Histogram:
    """Σ w·score·u for each group, or for each time in order."""
    assert rows.units is not None
    scores = rows.weights * predictor.family.derivatives(rows.target, predictor.linear(rows))[0]
    units, codes = np.unique(rows.units, return_inverse=True)
    sums = np.zeros((len(units), len(coordinates.constants)))
    for part, u in coordinates.of_rows(rows):
        u *= scores[part, None]
        add_by_code(codes[part], u, sums)
    if n_absorbed := len(coordinates.absorbed):
        places, own = coordinates.own_of_rows(rows)
        sums = np.pad(sums, ((0, 0), (n_absorbed, 0)))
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
