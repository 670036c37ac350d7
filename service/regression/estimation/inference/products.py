"""Weighted sums of u·uᵀ over the training rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from service.arrays import Floats
from service.regression.estimation.design import Design
from service.regression.estimation.inference.coordinates import Coordinates, Products
from service.runtime.threads import parallel_map
from service.solver.by_level import add_by_code
from service.solver.moments import Moments
from service.solver.quadratic import Scaling
from service.solver.rows import Rows

_MANY_TERMS = 200
# Past this inflation of a term's variance, sums over the terms themselves lose too many digits.
_INFLATED = 1e5

# Some rows at a time: which they are, their shared coordinates, and how much each u·uᵀ counts.
Sizes = Callable[[Rows], Iterator[tuple[slice, Floats, Floats]]]


def sum_products(
    design: Design, scaling: Scaling, coordinates: Coordinates, sizes: Sizes
) -> Products:
    slopes = coordinates.slopes
    is_mostly_levels = slopes.shape[1] > max(_MANY_TERMS, 4 * design.encoder.n_dense)
    if is_mostly_levels and not len(coordinates.eliminated):
        inflation = np.einsum("ij,ij->i", slopes, slopes) * scaling.scale[:-1] ** 2
        if inflation.max() < _INFLATED:
            return _from_moments(design, coordinates, sizes)
    return design.reduce(design.training, partial(_from_rows, coordinates, sizes), Products.__add__)


def _from_rows(coordinates: Coordinates, sizes: Sizes, rows: Rows) -> Products:
    n_eliminated, width = len(coordinates.eliminated), len(coordinates.constants)
    found = Products(
        np.zeros((width, width)), np.zeros((n_eliminated, width)), np.zeros(n_eliminated)
    )
    places, own = coordinates.own_of_rows(rows)
    for part, u, size in sizes(rows):
        if n_eliminated:
            add_by_code(places[part], u * (size * own[part])[:, None], found.across)
            np.add.at(found.own, places[part], size * own[part] ** 2)
        u *= np.sqrt(size)[:, None]
        found.shared += u.T @ u
    return found


def _from_moments(design: Design, coordinates: Coordinates, sizes: Sizes) -> Products:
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
