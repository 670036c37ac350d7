"""Applying a model to new rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array

from service.arrays import Floats, Ints
from service.columns.conventions import Conventions
from service.columns.levels import UNSEEN, level_effects
from service.columns.values import Values
from service.errors import THIS_ROW, InvalidError
from service.features.additive import Additive, look_up
from service.features.maps import FeatureMap
from service.features.offsets import Offset
from service.model import intervals
from service.model.flags import Flagger, Flags
from service.model.model import Model
from service.model.spellings import Speller, feature_readings
from service.runtime.caching import cached_property
from service.runtime.threads import parallel_map
from service.runtime.work import claim_memory
from service.solver.families import GAUSSIAN
from service.table import Table

_PIECE_CELLS = 1 << 20


@dataclass(frozen=True)
class PredictSpec:
    """What to work out beside the predictions."""

    interval: float | None = None
    explain: bool = False
    strict: bool = False
    conventions: Conventions = field(default_factory=Conventions)
    # Gives the linear predictor too, and so need not refuse a mean that overflows.
    linked: bool = False


@dataclass(slots=True)
class Predictions:
    values: Floats
    flags: Flags
    bounds: Floats | None = None  # (2, rows)
    contributions: Floats | None = None  # (feature columns, rows), on the link's scale
    linked: Floats | None = None  # The predictions on the link's scale.
    # For each row, the first of the model's relations that it breaks.
    broken: Ints | None = None


class Predictor:
    """A model with what every prediction needs worked out once."""

    def __init__(self, model: Model) -> None:
        self.model, encoder = model, model.encoder
        self.centre, self.effects = model.centre.copy(), model.slopes.copy()
        # Effects are kept relative to an unseen level's, so that the kernel can pass over one.
        unseen = 0.0
        for span in encoder.level_spans:
            codes = np.append(np.arange(span.stop - span.start), UNSEEN)
            effects = level_effects(model.slopes[span], model.mean[span], codes)
            self.effects[span] = effects[:-1] - effects[-1]
            unseen += float(effects[-1])
        self.constant = model.baseline if model.fit_intercept else unseen
        self._domains: list[FeatureMap | Offset] = [*encoder.maps, *encoder.offsets]
        self._flagger, self._speller = (
            Flagger(model),
            Speller(model.columns, feature_readings(model)),
        )

    def predict(
        self, table: Table, spec: PredictSpec, batches: Callable[[], Iterable[Table]] | None = None
    ) -> Predictions:
        """`batches` reads the whole table again, if this is one batch of it."""
        return self.apply(self.read(table, spec.conventions, batches), spec, table.first_row)

    def read(
        self, table: Table, given: Conventions, batches: Callable[[], Iterable[Table]] | None
    ) -> Values:
        values = self._speller.read(table, given, batches)
        for each in self._domains:
            each.check_domain(values, self.model.columns, np.arange(table.n_rows), table.first_row)
        return values

    def apply(self, values: Values, spec: PredictSpec, first_row: int = 0) -> Predictions:
        model, columns, every_row = self.model, self.model.columns, np.arange(len(values.matrix))
        n_rows = len(every_row)
        found = Predictions(np.empty(n_rows), self._flagger.flags(values, first_row))
        if spec.linked:
            found.linked = np.empty(n_rows)
        if model.relations:
            found.broken = np.empty(n_rows, np.int64)
        exact_coverage = spec.interval if intervals.are_exact(model) else None
        if exact_coverage:
            found.bounds = np.empty((2, n_rows))
        if spec.explain:
            claim_memory(48 * n_rows * len(columns.names))
            found.contributions = np.zeros((len(columns.names), n_rows))
        # Exact intervals and contributions need every term of a row written out.
        width = model.encoder.n_terms if exact_coverage or spec.explain else model.encoder.n_dense
        width += 2 * len(model.additive.axes) + len(model.additive.blocks) if model.additive else 0
        if (count := n_rows * width // _PIECE_CELLS) < 1:
            self._fill(found, values, every_row, exact_coverage)
        else:
            pieces = np.array_split(every_row, count + 1)
            list(
                parallel_map(lambda index: self._fill(found, values, index, exact_coverage), pieces)
            )
        if found.broken is not None:
            self._flagger.add_broken(found.flags, found.broken, first_row)
        if spec.strict and found.flags.first:
            raise found.flags.refusal()
        is_finite = np.isfinite(found.values)
        if np.count_nonzero(is_finite) < n_rows and not spec.linked:
            row = first_row + int(is_finite.argmin())
            raise InvalidError(
                "number_out_of_range",
                f"The values in {THIS_ROW} are so far out that the prediction overflows.",
                row=row,
            )
        if spec.interval and not exact_coverage:
            with np.errstate(over="ignore", invalid="ignore"):
                found.bounds = np.array(
                    intervals.conformal_bounds(model, spec.interval, found.values)
                )
        return found

    def _fill(
        self, found: Predictions, values: Values, index: Ints, exact_coverage: float | None
    ) -> None:
        model, encoder = self.model, self.model.encoder
        if model.additive is not None:
            self._fill_additive(found, model.additive, values, index)
            return
        rows = encoder.encode(values, index)
        eta = self._finish(
            found, values, index, rows.combine(self.constant, self.centre, self.effects)
        )
        if found.broken is not None:
            found.broken[index] = self._flagger.broken(rows)
        if found.contributions is None and exact_coverage is None:
            return
        with np.errstate(over="ignore", invalid="ignore"):
            deviations = rows.dense(centre=model.mean)
            for at, span in enumerate(encoder.level_spans):
                deviations[rows.codes[:, at] < 0, span] = 0
            if found.contributions is not None:
                found.contributions[:, _span(index)] += self._owners @ (deviations * model.slopes).T
            if found.bounds is not None and exact_coverage is not None:
                found.bounds[:, index] = intervals.exact_bounds(
                    model, exact_coverage, eta, deviations
                )

    def _fill_additive(
        self, found: Predictions, tables: Additive, values: Values, index: Ints
    ) -> None:
        located = tables.locator.locate(values.matrix, index, values.columns, values.codes[index])
        self._finish(
            found, values, index, look_up(located, tables.layout, tables.values)[0] + self.constant
        )
        if found.contributions is not None:
            found.contributions[:, _span(index)] += self._owners @ look_up(
                located, tables.layout, tables.values, by_block=True
            )

    def _finish(self, found: Predictions, values: Values, index: Ints, eta: Floats) -> Floats:
        """Add the offsets, write the means, and return the whole linear predictor."""
        model = self.model
        for each in model.encoder.offsets:
            eta += (offset := each.of(values, index))
            if found.contributions is not None:
                found.contributions[
                    model.feature_names.index(model.columns.numbers[each.column]), index
                ] += offset
        if found.linked is not None:
            found.linked[index] = eta + model.log_factor
        if model.loss is GAUSSIAN:
            found.values[index] = eta
        else:
            with np.errstate(over="ignore"):
                found.values[index] = model.loss.mean(eta + model.log_factor)
        return eta

    @cached_property
    def _owners(self) -> csr_array:
        """Each term's or table's share in each column. That of a pair is split between them."""
        columns = self.model.columns
        position = {name: at for at, name in enumerate(columns.names)}
        tables = self.model.additive
        sources = (
            tables.sources(columns.numbers, columns.categories)
            if tables
            else self.model.encoder.term_sources(columns)
        )
        entries = [
            (1 / len(names), position[name], term)
            for term, names in enumerate(sources)
            for name in names
        ]
        shares, owners, terms = zip(*entries, strict=True) if entries else ((), (), ())
        return csr_array((shares, (owners, terms)), shape=(len(position), len(sources)))


def _span(index: Ints) -> slice:
    """Of rows that follow each other. Adding through a slice is several times as fast."""
    return slice(index[0], index[-1] + 1) if len(index) else slice(0)
