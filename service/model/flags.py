"""The cells of new rows that were not as in training."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from service.arrays import Codes, Floats, Ints
from service.columns.levels import UNSEEN
from service.columns.values import Values
from service.errors import THIS_ROW, InvalidError, shown
from service.limits import MAX_FLAGS
from service.model.model import Model
from service.runtime.kernels import CODES, INDEX, MATRIX, OUT_INDEX, VECTOR, kernel
from service.solver.rows import Rows, is_prefix

FlagCode = Literal["imputed", "unseen_level", "out_of_range", "broken_relation"]
FLAG_CODES: tuple[FlagCode, ...] = ("imputed", "unseen_level", "out_of_range", "broken_relation")
_IMPUTED, _UNSEEN_LEVEL, _OUT_OF_RANGE, _BROKEN_RELATION = range(4)
# A relation is broken by this many standard deviations, which rounding does not explain.
_BROKEN = 0.01
_FAULTS = (
    "is missing",
    "is a level that training never saw",
    "is well outside the training range",
    "is no longer the combination of other columns that it was in training",
)


class Flag(NamedTuple):
    row: int
    column: str
    code: FlagCode


@dataclass(slots=True)
class Flags:
    first: list[Flag]
    # The total for each code that occurs.
    counts: dict[str, int]
    # For each row, a bit for each of FLAG_CODES.
    by_row: Ints

    def refusal(self) -> InvalidError:
        row, column, code = self.first[0]
        return InvalidError(
            code,
            f"In {THIS_ROW}, {shown(column)} {_FAULTS[FLAG_CODES.index(code)]} "
            f"({sum(self.counts.values()):,} flags in all). Correct the input, or turn `strict` "
            "off to get flagged predictions.",
            row=row,
            column=column,
        )


def far_limits(model: Model) -> tuple[Floats, Floats]:
    """A number is well outside if it is further from the training range than the range is wide."""
    margin = np.where(model.high > model.low, model.high - model.low, np.abs(model.high))
    return model.low - margin, model.high + margin


class Flagger:
    def __init__(self, model: Model) -> None:
        self._lowest, self._highest = far_limits(model)
        self._names = [*model.columns.numbers, *model.columns.categories]
        self._model = model
        for each in model.encoder.offsets:  # Nothing was learned from its range.
            self._lowest[each.column], self._highest[each.column] = -np.inf, np.inf

    def broken(self, rows: Rows) -> Ints:
        """For each row, the first relation that it breaks, or −1."""
        relations = self._model.relations
        assert relations is not None
        weights = relations.weights.reshape(len(relations.leads), -1)
        is_broken = np.abs(rows.dense(relations.terms, self._model.centre) @ weights.T) > _BROKEN
        return np.where(is_broken.any(axis=1), is_broken.argmax(axis=1), -1)

    def add_broken(self, flags: Flags, broken: Ints, first_row: int) -> None:
        """A row with a cell that was filled in cannot be held to a relation."""
        rows = np.flatnonzero(
            (broken >= 0) & (flags.by_row & (1 << _IMPUTED | 1 << _UNSEEN_LEVEL) == 0)
        )
        if not len(rows):
            return
        model, code = self._model, FLAG_CODES[_BROKEN_RELATION]
        assert model.relations is not None
        sources, leads = model.encoder.term_sources(model.columns), model.relations.leads
        found = [
            Flag(first_row + row, sources[leads[broken[row]]][0], code)
            for row in rows[:MAX_FLAGS].tolist()
        ]
        flags.first = sorted(flags.first + found, key=lambda flag: flag.row)[:MAX_FLAGS]
        flags.counts[code] = len(rows)
        flags.by_row[rows] |= 1 << _BROKEN_RELATION

    def flags(self, values: Values, first_row: int) -> Flags:
        counts, by_row = np.zeros(len(FLAG_CODES), np.int64), np.zeros(len(values.matrix), np.int64)
        n_cells = len(by_row) * len(self._names)
        first = np.empty(3 * min(MAX_FLAGS, n_cells), np.int64)
        listed = _flag(
            values.matrix, values.columns, values.codes, self._lowest, self._highest,
            counts, by_row, first,
        )  # fmt: skip
        if not listed:
            return Flags([], {}, by_row)
        return Flags(
            [
                Flag(first_row + row, self._names[at], FLAG_CODES[code])
                for row, at, code in first.reshape(-1, 3)[:listed].tolist()
            ],
            {code: count for code, count in zip(FLAG_CODES, counts.tolist(), strict=True) if count},
            by_row,
        )


@kernel(MATRIX, INDEX, CODES, VECTOR, VECTOR, OUT_INDEX, OUT_INDEX, OUT_INDEX)
def _flag(
    matrix: Floats, columns: Ints, codes: Codes, lowest: Floats, highest: Floats,
    counts: Ints, by_row: Ints, triples: Ints,
) -> int:  # fmt: skip
    """Count the flags, mark the rows, and list the first as (row, column, code). Says how many."""
    first, listed = triples.reshape(-1, 3), 0
    is_direct = is_prefix(columns)
    for i in range(len(matrix)):
        # Most rows have no odd number, and a loop with no branch shows that fastest.
        n_usual = 0
        for j in range(len(columns) * is_direct):
            n_usual += (lowest[j] <= matrix[i, j]) & (matrix[i, j] <= highest[j])
        for j in range(n_usual * (n_usual == len(columns)), len(columns) + codes.shape[1]):
            if j < len(columns):
                value = matrix[i, np.uint64(columns[j])]
                if lowest[j] <= value <= highest[j]:
                    continue
                code = _IMPUTED if value != value else _OUT_OF_RANGE
            elif codes[i, j - len(columns)] >= 0:
                continue
            else:
                code = _UNSEEN_LEVEL if codes[i, j - len(columns)] == UNSEEN else _IMPUTED
            counts[code] += 1
            by_row[i] |= 1 << code
            if listed < len(first):
                first[listed, 0], first[listed, 1], first[listed, 2] = i, j, code
                listed += 1
    return listed
