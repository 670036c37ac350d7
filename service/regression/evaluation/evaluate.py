"""One pass over new rows: a model's errors, its drift, and its comparison with a rival."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from service.arrays import Floats, Ints
from service.columns.conventions import Conventions
from service.columns.values import Values
from service.errors import InvalidError
from service.model.drift import Drift, Sample, drift_of
from service.model.flags import Flags
from service.model.model import Finding, Metrics
from service.model.prediction import Predictor, PredictSpec
from service.regression.data.batch import ReadBatch
from service.regression.data.totals import refuse_totals
from service.regression.evaluation import findings
from service.regression.evaluation.outcomes import OutcomeReader
from service.regression.evaluation.scores import Mean, Scored, Totals, score
from service.regression.findings.table import about_file
from service.runtime.threads import map_if_several
from service.runtime.work import checkpoint, claim_memory, scoped_map
from service.table import Table

_BATCH_ROWS = 1 << 16
_BYTES_A_ROW = 300


@dataclass(frozen=True)
class NewRows:
    # Reads the table, as often as is needed.
    batches: Callable[[], Iterator[Table]]
    conventions: Conventions
    # As the table spells them; None where it has no such column.
    target: str | None
    weight_column: str | None
    # Where it is known beforehand.
    n_rows: int | None


@dataclass
class Comparison:
    metrics: Metrics
    # This model's loss less the rival's, row by row.
    difference: Mean
    # Deviances of two families are in different units, so those are compared by squared error.
    is_by_deviance: bool


@dataclass
class Evaluation:
    n_rows: int = 0
    n_scored: int = 0
    drift: list[Drift] = field(default_factory=list)
    flag_counts: Counter[str] = field(default_factory=Counter)
    findings: list[Finding] = field(default_factory=list)
    metrics: Metrics | None = None
    coverage: float | None = None
    comparison: Comparison | None = None


@dataclass
class _Batch:
    table: Table
    values: Values
    flags: Flags
    read: ReadBatch | None = None
    scored: Scored | None = None


class _Judge:
    """Applies one model to any batch."""

    def __init__(self, predictor: Predictor, rows: NewRows) -> None:
        self._predictor, self._rows = predictor, rows
        self._outcomes = (
            None
            if rows.target is None
            else OutcomeReader(predictor.model, rows.target, rows.weight_column)
        )

    def __call__(self, table: Table) -> _Batch:
        predictor, rows = self._predictor, self._rows
        claim_memory(_BYTES_A_ROW * table.n_rows)
        with table.origin.placing_errors():
            values = predictor.read(table, rows.conventions, rows.batches)
            found = predictor.apply(values, PredictSpec(linked=True), table.first_row)
            batch = _Batch(table, values, found.flags)
            if self._outcomes is not None:
                outcomes = self._outcomes.read(table, rows.conventions, rows.batches)
                batch.read = ReadBatch(table, values, *outcomes)
                batch.scored = score(predictor, values, found, *outcomes)
        return batch


def evaluate(predictor: Predictor, rows: NewRows, rival: Predictor | None = None) -> Evaluation:
    model, found = predictor.model, Evaluation()
    predictors = [predictor, *filter(None, [rival])]
    judges, totals = (
        [_Judge(each, rows) for each in predictors],
        [Totals(each.model) for each in predictors],
    )
    sample, difference = Sample(len(model.feature_names)), Mean()
    is_by_deviance = (
        len({(each.model.family, each.model.tweedie_power) for each in predictors}) == 1
    )
    ends, origin, far_out = _Ends(), None, Counter[str]()
    for batches in map_if_several(lambda table: [judge(table) for judge in judges], _pieces(rows)):
        own = batches[0]
        found.n_rows += own.table.n_rows
        found.flag_counts.update(own.flags.counts)
        far_out.update(each.column for each in own.flags.first if each.code == "out_of_range")
        origin = own.table.origin.after(origin)
        sample.add(own.values)
        checkpoint(0.99 * found.n_rows / rows.n_rows if rows.n_rows else 0)
        if own.read is None:
            continue
        ends.add(own.read)
        scores = [batch.scored for batch in batches if batch.scored]
        for total, scored in zip(totals, scores, strict=True):
            total.add(scored)
        if rival is not None:
            difference += _difference(scores, own.read.weights, is_by_deviance)
    if origin is None or sample.values is None:
        raise InvalidError("empty_table", "The table has no rows.")
    with origin.placing_errors():
        ends.refuse_totals(found.n_rows, lambda: scoped_map(judges[0], _pieces(rows)))
    found.drift = drift_of(predictor, sample.values)
    own_totals, checks = totals[0], []
    n_scored = found.n_scored = int(own_totals.deviance.sums[0])
    advice = findings.where_to_look(found.drift, [name for name, _ in far_out.most_common()])
    if n_scored and (metrics := own_totals.metrics()):
        found.metrics = metrics
        found.coverage = own_totals.covered.value if own_totals.covered else None
        checks += [
            findings.worse(model, metrics, own_totals.deviance, advice),
            findings.low_coverage(model, own_totals.covered),
        ]
        if difference.sums[0] and (others := totals[1].metrics()):
            found.comparison = Comparison(others, difference, is_by_deviance)
        elif difference.sums[0]:
            checks.append(findings.overflows("The other model's", advice))
    elif n_scored:
        checks.append(findings.overflows("The model's", advice))
    checks.append(findings.drifted(found.drift))
    if rows.target is not None:
        checks.append(findings.unscored(rows.target, found.n_rows, n_scored))
    found.findings = [*filter(None, checks), *about_file(origin)]
    return found


def _pieces(rows: NewRows) -> Iterator[Table]:
    for table in rows.batches():
        yield from table.batches(_BATCH_ROWS) if table.n_rows else ()


def _difference(scores: list[Scored], weights: Floats, is_by_deviance: bool) -> Mean:
    own, other = (each.deviances if is_by_deviance else each.squared_errors for each in scores)
    in_both = ~(np.isnan(own) | np.isnan(other))
    return Mean.of((own - other)[in_both], weights[in_both])


class _Ends:
    """The first batches and the last, where a row of totals would be."""

    def __init__(self) -> None:
        self._head, self._tail = list[ReadBatch](), deque[ReadBatch](maxlen=2)

    def add(self, batch: ReadBatch) -> None:
        self._head = [*self._head, batch][:2]
        self._tail.append(batch)

    def refuse_totals(self, n_rows: int, again: Callable[[], Iterable[_Batch]]) -> None:
        def sums(columns: Ints) -> Floats:
            return np.sum([each.read.sums(columns) for each in again() if each.read], axis=0)  # type: ignore[no-any-return]

        if self._head:
            refuse_totals(self._head, self._tail, n_rows, sums)
