"""A view of some rows of a design: dense terms first, then one indicator term for each level."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from service.arrays import Codes, Floats, Ints, Keys
from service.runtime.kernels import (
    CODES,
    FLOAT,
    INDEX,
    MATRIX,
    OUT_MATRIX,
    OUT_VECTOR,
    VECTOR,
    kernel,
)
from service.solver.linalg import blas


@dataclass(slots=True)
class Rows:
    """`matrix[index][:, columns]` holds the dense terms, so that choosing rows copies nothing."""

    matrix: Floats
    index: Ints  # (rows,)
    columns: Ints  # (dense terms,)
    # (rows, categories): the position of its level among all terms; negative for none.
    codes: Codes
    n_terms: int
    y: Floats  # (rows,)
    weights: Floats  # (rows,)
    # What rounding took from each entry of `matrix`, where terms were computed and it matters.
    rounding: Floats | None = None
    # (rows,): what the linear predictor gains beside its terms.
    offsets: Floats | None = None
    # (rows,): the target itself, where least squares fits its log or has the offsets taken off.
    untransformed: Floats | None = None
    # (rows,): each one's group or time, where there is one.
    units: Keys | None = None

    @property
    def target(self) -> Floats:
        return self.y if self.untransformed is None else self.untransformed

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, part: slice | Ints) -> "Rows":
        return Rows(
            self.matrix, self.index[part], self.columns, self.codes[part], self.n_terms,
            self.y[part], self.weights[part], self.rounding,
            None if self.offsets is None else self.offsets[part],
            None if self.untransformed is None else self.untransformed[part],
            None if self.units is None else self.units[part],
        )  # fmt: skip

    def tiles(self, height: int) -> Iterator["Rows"]:
        return (self[start : start + height] for start in range(0, len(self), height))

    def on_terms(self, terms: Ints) -> "Rows":
        """The same rows with only these ascending terms."""
        if len(terms) == self.n_terms:
            return self
        n_dense, codes = np.searchsorted(terms, len(self.columns)), self.codes[:, :0].copy()
        if n_dense < len(terms):
            places = np.full(self.n_terms + 2, -1, np.int32)  # Negative codes find the last two.
            places[terms] = np.arange(len(terms))
            codes = places[self.codes]
        return replace(self, columns=self.columns[terms[:n_dense]], codes=codes, n_terms=len(terms))

    def places_among(self, levels: Ints) -> Ints:
        """Where each row's level is among these terms of one category; −1 if it is none of them."""
        places = np.full(self.n_terms + 2, -1)  # Negative codes find the last two.
        places[levels] = np.arange(len(levels))
        return np.asarray(places[self.codes].max(axis=1, initial=-1))

    def compacted(self, n_dense: int) -> "Rows":
        """With a matrix of its own, of the dense terms or else of all terms."""
        columns, codes = np.arange(n_dense), self.codes[:, : 0 if n_dense == self.n_terms else None]
        return replace(
            self, matrix=self.dense(columns), index=np.arange(len(self)), columns=columns,
            codes=np.ascontiguousarray(codes),
        )  # fmt: skip

    def times(self, origin: Floats, shift: Floats, matrix: Floats) -> Floats:
        """(terms − origin − shift)·matrix, without writing out the levels."""
        product = np.empty((len(self.index), matrix.shape[1]))
        matrix = np.ascontiguousarray(matrix)
        _times(self.matrix, self.index, self.columns, self.codes, origin, shift, matrix, product)
        return product

    def dense(self, terms: Ints | None = None, centre: Floats | None = None) -> Floats:
        """A copy of these terms as an ordinary matrix, less `centre`."""
        terms = np.arange(self.n_terms) if terms is None else terms
        centre = np.zeros(self.n_terms) if centre is None else centre
        # NumPy's allocator asks for huge pages, which makes a large copy several times faster.
        out = np.empty((len(self.index), len(terms)))
        _gather(self.matrix, self.index, self.columns, self.codes, terms, centre, out)
        return out

    def combine(self, constant: float, centre: Floats, slopes: Floats) -> Floats:
        """constant + Σ slope·(term − centre) over dense terms, plus the slopes of its levels."""
        out, row = np.empty(len(self.index)), np.empty(len(self.columns))
        _combine(
            self.matrix, self.index, self.columns, self.codes, constant, centre, slopes, row, out
        )
        return out


@kernel(lean=True)
def is_prefix(columns: Ints) -> bool:
    """Whether the columns are 0, 1, 2…, which lets a loop over them vectorize."""
    for j in range(len(columns)):  # noqa: SIM110 - Numba has no generators in all()
        if columns[j] != j:
            return False
    return True


@kernel(MATRIX, INDEX, INDEX, CODES, INDEX, VECTOR, OUT_MATRIX)
def _gather(
    matrix: Floats, index: Ints, columns: Ints, codes: Codes, terms: Ints, centre: Floats,
    out: Floats,
) -> None:  # fmt: skip
    """`terms` ascends, so the dense ones come first."""
    n_dense = np.searchsorted(terms, len(columns))
    sources = columns[terms[:n_dense]]
    offsets = centre[terms]
    direct = is_prefix(sources)
    slot = np.full(len(centre), -1)
    slot[terms] = np.arange(len(terms))
    for i in range(len(index)):
        row, xty = matrix[index[i]], out[i]
        if direct:
            for j in range(n_dense):
                xty[j] = row[j] - offsets[j]
        else:
            for j in range(n_dense):
                xty[j] = row[np.uint64(sources[j])] - offsets[j]
        for j in range(n_dense, len(terms)):
            xty[j] = -offsets[j]
        for k in range(codes.shape[1]):
            code = codes[i, k]
            if code >= 0 and slot[code] >= 0:
                xty[slot[code]] += 1.0


@kernel(reorder=True, lean=True)
def _centred_dot(row: Floats, centre: Floats, slopes: Floats) -> float:
    total = 0.0
    for j in range(len(row)):
        total += (row[j] - centre[j]) * slopes[j]
    return total


@kernel(MATRIX, INDEX, INDEX, CODES, FLOAT, VECTOR, VECTOR, OUT_VECTOR, OUT_VECTOR, lean=True)
def _combine(
    matrix: Floats, index: Ints, columns: Ints, codes: Codes, constant: float, centre: Floats,
    slopes: Floats, values: Floats, out: Floats,
) -> None:  # fmt: skip
    direct = is_prefix(columns)
    for i in range(len(index)):
        row = matrix[index[i]]
        if not direct:
            for j in range(len(columns)):
                values[j] = row[np.uint64(columns[j])]
        # One summation routine for every layout, so that a row always gives the same bits.
        total = _centred_dot(row[: len(columns)] if direct else values, centre, slopes)
        for k in range(codes.shape[1]):
            if codes[i, k] >= 0:
                total += slopes[codes[i, k]]
        out[i] = constant + total


@kernel(MATRIX, INDEX, INDEX, CODES, VECTOR, VECTOR, MATRIX, OUT_MATRIX)
def _times(
    matrix: Floats, index: Ints, columns: Ints, codes: Codes, origin: Floats, shift: Floats,
    right: Floats, out: Floats,
) -> None:  # fmt: skip
    n_dense, width = len(columns), right.shape[1]
    constants, x = np.zeros(width), np.empty((len(index), n_dense))
    for term in range(len(right)):
        centre = shift[term] + origin[term] * (term >= n_dense)
        for j in range(width * (centre != 0)):
            constants[j] -= centre * right[term, j]
    for i in range(len(index)):
        for j in range(width):
            out[i, j] = constants[j]
        for k in range(codes.shape[1]):
            for j in range(width * (codes[i, k] >= 0)):
                out[i, j] += right[np.uint64(codes[i, k]), j]
    _gather(matrix, index, columns, codes, np.arange(n_dense), origin, x)
    blas.add_product(x, right, False, n_dense, out, 0, width)
