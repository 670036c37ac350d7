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
from service.regression.estimation.design import PIECE_CELLS, Design
from service.regression.estimation.predictors import LinearPredictor
from service.runtime.threads import parallel_map
from service.runtime.work import checkpoint, claim_memory
from service.solver.moments import Moments
from service.solver.quadratic import Scaling
from service.solver.rows import Rows

# A row with more leverage than this is fitted exactly, so its residual says nothing of its noise.
_FITTED_EXACTLY = 1 - 1e-8
_MANY_TERMS = 200

_Sizes = Callable[[Rows], Iterator[tuple[Floats, Floats]]]


@dataclass
class Coordinates:
    """u = constants + (terms − centre)·slopes."""

    constants: Floats  # (rank,)
    centre: Floats  # (terms + 1,)
    slopes: Floats  # (terms, rank)

    @classmethod
    def of(cls, scaling: Scaling, slopes: Floats) -> "Coordinates":
        """With one more coordinate for the intercept, if there is one."""
        if not scaling.intercept:
            return cls(np.zeros(slopes.shape[1]), scaling.centre, slopes)
        constants = np.append(np.zeros(slopes.shape[1]), 1.0)
        return cls(constants, scaling.centre, np.hstack([slopes, np.zeros((len(slopes), 1))]))

    def whitened(self, hessian: Floats, least: float) -> "Coordinates":
        values, vectors = np.linalg.eigh(hessian)
        real = values > least * values.max(initial=0.0)
        turn = vectors[:, real] / np.sqrt(values[real])
        return Coordinates(self.constants @ turn, self.centre, self.slopes @ turn)

    def by_term(self) -> Floats:
        """(terms + 1, rank): how each coordinate moves the slopes, and then the intercept."""
        return np.vstack([self.slopes, self.constants - self.centre[:-1] @ self.slopes])

    def of_rows(self, rows: Rows) -> Iterator[tuple[slice, Floats]]:
        height = max(256, PIECE_CELLS // (4 * len(self.constants) + 4))
        for start in range(0, len(rows), height):
            checkpoint()
            part = slice(start, start + height)
            u = rows[part].times(self.centre, 0 * self.centre, self.slopes)
            u += self.constants
            yield part, u


@dataclass
class Spread:
    # Of the coordinates: a matrix, or a multiple of the identity.
    covariance: Floats | float
    # Of the t distribution that tests use.
    freedom: float
    lags: int | None = None
    # If the matrix is of other variables, each of those as a row in the coordinates.
    variables: Floats | None = None

    def variances(self, combinations: Floats) -> Floats:
        if isinstance(self.covariance, float):
            return np.asarray(self.covariance * np.einsum("ij,ij->i", combinations, combinations))

        def of_some(some: Floats) -> Floats:
            some = some if self.variables is None else some @ self.variables.T
            return np.asarray(np.maximum(np.einsum("ij,ij->i", some @ self.covariance, some), 0))

        parts = np.array_split(combinations, 1 + len(combinations) // 500)
        return np.concatenate(list(parallel_map(of_some, parts, len(parts) > 1)))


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
    data, rank = design.data, len(coordinates.constants)
    weight = float(data.fold_weights[:-1].sum())
    if kind == "robust":
        counts = data.spec.weight_kind == "frequency"
        sizes = partial(_robust_sizes, predictor, coordinates, weight, counts, dispersion / n_rows)
        encoder = design.encoder
        if is_well_conditioned and encoder.n_terms > max(_MANY_TERMS, 4 * encoder.n_dense):
            return _from_moments(design, coordinates, sizes, freedom)
        return Spread(design.reduce(design.training, partial(_products, sizes), add), freedom)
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
        return Spread(correction * (scores.T @ scores), float(n_units - 1))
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
    return Spread(windows.T @ windows / (lags + 1), matched, lags)


def _robust_sizes(
    predictor: LinearPredictor, coordinates: Coordinates, weight: float, weights_count: bool,
    typical: float, rows: Rows,
) -> Iterator[tuple[Floats, Floats]]:  # fmt: skip
    """Some rows at a time: their u, and how much each u·uᵀ counts."""
    score, curvature = predictor.family.derivatives(rows.target, predictor.linear(rows))
    for part, u in coordinates.of_rows(rows):
        shares = rows.weights[part] / weight
        # The share of one observation: where weights count, a row stands for several.
        each = 1 / weight if weights_count else shares
        leverage = each * curvature[part] * np.einsum("ij,ij->i", u, u)
        own = each * (score[part] / np.maximum(1 - leverage, 1 - _FITTED_EXACTLY)) ** 2
        yield u, shares * np.where(leverage < _FITTED_EXACTLY, own, typical * curvature[part])


def _products(sizes: _Sizes, rows: Rows) -> Floats | float:
    roots = (u * np.sqrt(size)[:, None] for u, size in sizes(rows))
    return sum((each.T @ each for each in roots), 0.0)


def _from_moments(
    design: Design, coordinates: Coordinates, sizes: _Sizes, freedom: float
) -> Spread:
    """The same sum, taken over the terms, where a level costs nothing in the rows that lack it."""

    def measure(rows: Rows) -> Moments:
        weights = np.concatenate([np.zeros(0), *(size for _, size in sizes(rows))])
        return Moments.of(replace(rows, weights=np.maximum(weights, 1e-300)))

    moments = design.reduce(design.training, measure, Moments.absorb)
    offset = (moments.origin - coordinates.centre) + moments.shift
    # The mean of u takes the target's place.
    mean, matrix = coordinates.constants + offset[:-1] @ coordinates.slopes, moments.cross
    matrix[-1] = matrix[:, -1] = 0
    matrix[-1, -1] = moments.weight
    return Spread(matrix, freedom, variables=np.vstack([coordinates.slopes, mean]))


def _by_unit(predictor: LinearPredictor, coordinates: Coordinates, rows: Rows) -> Histogram:
    """Σ w·score·u for each group, or for each time in order."""
    assert rows.units is not None
    scores = rows.weights * predictor.family.derivatives(rows.target, predictor.linear(rows))[0]
    found = Histogram(rows.units[:0], np.zeros((0, len(coordinates.constants))), 0, MAX_GROUPS + 1)
    for part, u in coordinates.of_rows(rows):
        found = found.merged(Histogram(rows.units[part], u * scores[part, None]))
    return found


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
