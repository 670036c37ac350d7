"""Applying a model to new rows, with a flag for everything that was not as in training."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from math import ceil
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtrit

from service.compiled import CODES, INDEX, MATRIX, OUT_INDEX, VECTOR, Codes, Floats, Ints, kernel
from service.errors import InvalidError, shown
from service.features.columns import Values
from service.features.levels import UNSEEN
from service.features.reading import BOOLEAN, NUMBER, UNREAD, Conventions, Reading, settle_spellings
from service.limits import MAX_FLAGS, MAX_INTERVAL_TERMS
from service.regression.model import Model
from service.solver.rows import Rows
from service.table import Source, Table, find_columns
from service.work import claim_memory, parallel_map

FlagCode = Literal["imputed", "unseen_level", "out_of_range"]
FLAG_CODES: tuple[FlagCode, ...] = ("imputed", "unseen_level", "out_of_range")

_PIECE_CELLS = 1 << 20
# New rows have neither targets nor weights.
_NONE = np.zeros(0)


class Flag(NamedTuple):
    row: int
    column: str
    code: FlagCode


@dataclass(frozen=True)
class Question:
    """What to work out beside the predictions."""

    interval: float | None = None
    explain: bool = False
    strict: bool = False
    conventions: Conventions = field(default_factory=Conventions)


@dataclass(slots=True)
class Predictions:
    values: Floats
    flags: list[Flag]
    # Totals in the order of FLAG_CODES, and for each row a bit for each code.
    flag_counts: Ints
    row_flags: Ints
    half_widths: Floats | None = None
    # One row for each feature column.
    contributions: Floats | None = None


class Predictor:
    """A model with what every prediction needs worked out once."""

    def __init__(self, model: Model) -> None:
        self.model, encoder = model, model.encoder
        self.centre, self.effects = model.centre.copy(), model.slopes.copy()
        # A level's effect is measured from its category's average, so an unseen one adds nothing.
        averages = [model.mean[span] @ model.slopes[span] for span in encoder.level_spans]
        for span, average in zip(encoder.level_spans, averages, strict=True):
            self.effects[span] -= average
        self.level = model.baseline if model.fit_intercept else float(sum(averages))
        # "Well outside" is further from the training range than the range is wide.
        margin = np.where(model.high > model.low, model.high - model.low, np.abs(model.high))
        self.lowest, self.highest = model.low - margin, model.high + margin

    def spellings(self, source: Source, conventions: Conventions) -> dict[str, Reading]:
        """How this source spells the number and date columns that it gives as text."""
        columns = self.model.columns
        if len(source.number_names) == len(source.names):
            return {}
        found = dict(zip(find_columns(columns.names, source.names), columns.names, strict=True))
        texts = {
            own: columns.reading(name)
            for own, name in found.items()
            if own not in source.number_names
        }
        conventions = replace(conventions, missing_words=columns.missing_words)
        settled = settle_spellings(source, texts, conventions)
        spellings = {found[own]: reading for own, reading in settled.items()}
        # A column that was 0 and 1 in training may now say false and true.
        spellings |= {name: BOOLEAN for name in self._binary if spellings.get(name) == NUMBER}
        return spellings | dict.fromkeys(self._never_filled, UNREAD)

    @cached_property
    def _never_filled(self) -> list[str]:
        """Training had only gaps here, so there is no type for new cells to break."""
        model, encoder = self.model, self.model.encoder
        return [
            model.columns.numbers[at] for at in encoder.gaps[model.mean[encoder.gap_terms] == 1]
        ]

    @cached_property
    def _binary(self) -> list[str]:
        model = self.model
        return list(compress(model.columns.numbers, (model.low == 0) & (model.high == 1)))

    def predict(
        self, table: Table, question: Question, spellings: Mapping[str, Reading]
    ) -> Predictions:
        model, columns = self.model, self.model.columns
        values = columns.read(table.renamed(columns.names), spellings)
        every_row = np.arange(table.n_rows)
        for each in model.encoder.maps:
            each.check_domain(values, columns, every_row, table.first_row)
        found = self._flagged(values, table.first_row)
        if question.strict and found.flags:
            raise _refusal(found.flags[0], int(found.flag_counts.sum()))
        if question.interval:
            found.half_widths = np.full(table.n_rows, self._width_factor(question.interval))
        if question.explain:
            claim_memory(48 * table.n_rows * len(columns.names))
            found.contributions = np.zeros((len(columns.names), table.n_rows))
        # Working out intervals and contributions needs every term of a row written out.
        width = (
            model.encoder.n_terms
            if question.interval or question.explain
            else model.encoder.n_dense
        )
        height = _PIECE_CELLS // (width + 1) + 1
        if table.n_rows <= height:
            self._fill(found, values, every_row)
        else:
            pieces = np.array_split(every_row, table.n_rows // height + 1)
            list(parallel_map(lambda index: self._fill(found, values, index), pieces))
        if not np.isfinite(found.values).all():
            row = table.first_row + int(np.isfinite(found.values).argmin())
            raise InvalidError(
                "number_out_of_range",
                f"Row {row} is so far out that its prediction overflows.",
                row=row,
            )
        return found

    def _fill(self, found: Predictions, values: Values, index: Ints) -> None:
        encoder = self.model.encoder
        terms = encoder.encode(values, index, gappy=found.flag_counts[0] > 0)
        rows = Rows(
            terms.matrix, terms.index, terms.columns, terms.codes, encoder.n_terms, _NONE, _NONE
        )
        found.values[index] = rows.combine(self.level, self.centre, self.effects)
        inference, widths = self.model.inference, found.half_widths
        factor = None if widths is None else self._factor
        if found.contributions is None and factor is None:
            return
        with np.errstate(over="ignore", invalid="ignore"):
            offsets = rows.dense(centre=self.model.mean)
            for at, span in enumerate(encoder.level_spans):
                offsets[terms.codes[:, at] < 0, span] = 0
            if found.contributions is not None:
                found.contributions[:, index] = self._owners @ (offsets * self.model.slopes).T
            if factor is not None and widths is not None and inference is not None:
                spread = (offsets + (self.model.mean - self.centre)) @ factor
                widths[index] *= np.sqrt(1 + inference.mean_share + (spread**2).sum(axis=1))

    def _flagged(self, values: Values, first_row: int) -> Predictions:
        n_rows = len(values.matrix)
        counts, row_flags = np.zeros(len(FLAG_CODES), np.int64), np.zeros(n_rows, np.int64)
        first = _flag(
            values.matrix,
            values.columns,
            values.codes,
            self.lowest,
            self.highest,
            counts,
            row_flags,
        )
        flags = [
            Flag(first_row + row, self._flag_columns[column], FLAG_CODES[code])
            for row, column, code in first.tolist()
        ]
        return Predictions(np.empty(n_rows), flags, counts, row_flags)

    @cached_property
    def _flag_columns(self) -> list[str]:
        return [*self.model.columns.numbers, *self.model.columns.categories]

    @cached_property
    def _owners(self) -> csr_array:
        """Each term's share in each column. A cross term is split among its factors."""
        columns = self.model.columns
        position = {name: at for at, name in enumerate(columns.names)}
        sources = self.model.encoder.term_sources(columns)
        entries = [
            (1 / len(names), position[name], term)
            for term, names in enumerate(sources)
            for name in names
        ]
        shares, owners, terms = zip(*entries, strict=True) if entries else ((), (), ())
        return csr_array((shares, (owners, terms)), shape=(len(position), len(sources)))

    @cached_property
    def _factor(self) -> Floats | None:
        inference, n_terms = self.model.inference, len(self.model.slopes)
        if inference is None or inference.factor is None:
            return None
        flat = np.frombuffer(inference.factor, "<f8")
        return flat.reshape(n_terms, len(flat) // max(n_terms, 1))

    def _width_factor(self, level: float) -> float:
        """Least squares: t·σ, which each row's leverage then widens. Otherwise the half-width."""
        inference, calibration = self.model.inference, self.model.calibration
        if inference is not None and self._factor is not None:
            return float(
                stdtrit(inference.degrees_of_freedom, (1 + level) / 2) * inference.residual_std
            )
        if calibration is None:
            raise InvalidError(
                "no_intervals",
                "This model has no held-out residuals to make intervals from. Fit it again with "
                "`test_fraction`, or let cross-validation choose alpha. (Least squares needs "
                f"neither, given more rows than terms and at most {MAX_INTERVAL_TERMS:,} terms.)",
            )
        # The conformal rank: one more than the share alone would give, for the new row itself.
        rank = ceil((calibration.n + 1) * level - 1e-9)
        if rank > calibration.n:
            raise InvalidError(
                "no_intervals",
                f"{calibration.n} held-out rows support an interval of at most "
                f"{calibration.n / (calibration.n + 1):.4f}. Ask for less, or hold out more rows.",
            )
        quantiles = calibration.quantiles
        return float(quantiles[max(0, -(-rank * len(quantiles) // calibration.n) - 1)])


def _refusal(flag: Flag, total: int) -> InvalidError:
    fault = {
        "imputed": "is missing",
        "unseen_level": "is a level that training never saw",
        "out_of_range": "is well outside the training range",
    }[flag.code]
    return InvalidError(
        flag.code,
        f"In row {flag.row}, {shown(flag.column)} {fault} ({total:,} flags in all). Correct the "
        "input, or turn `strict` off to get flagged predictions.",
        row=flag.row,
        column=flag.column,
    )


@kernel(MATRIX, INDEX, CODES, VECTOR, VECTOR, OUT_INDEX, OUT_INDEX)
def _flag(
    matrix: Floats, columns: Ints, codes: Codes, lowest: Floats, highest: Floats,
    counts: Ints, row_flags: Ints,
) -> Ints:  # fmt: skip
    """Count the flags, mark the rows, and return the first as (row, column, code)."""
    first = np.empty((min(MAX_FLAGS, len(matrix) * (len(columns) + codes.shape[1])), 3), np.int64)
    listed = 0
    for i in range(len(matrix)):
        for j in range(len(columns) + codes.shape[1]):
            if j < len(columns):
                value = matrix[i, np.uint64(columns[j])]
                if lowest[j] <= value <= highest[j]:
                    continue
                code = 0 if value != value else 2
            elif codes[i, j - len(columns)] >= 0:
                continue
            else:
                code = 1 if codes[i, j - len(columns)] == UNSEEN else 0
            counts[code] += 1
            row_flags[i] |= 1 << code
            if listed < len(first):
                first[listed, 0], first[listed, 1], first[listed, 2] = i, j, code
                listed += 1
    return first[:listed]
