"""The whole statement: inner steps read the columns, and the outer one applies the formula."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import reduce

import numpy as np
from sqlglot import Dialect, exp
from sqlglot.dialects.dialect import Dialects, NormalizationStrategy
from sqlglot.errors import ErrorLevel, UnsupportedError

from service.errors import InvalidError, TooLargeError, shown, suggestion
from service.limits import MAX_SQL_NUMBERS
from service.model.model import Model
from service.model.prediction import Predictor
from service.model.sql.additive import AdditiveTerms
from service.model.sql.expressions import Sql, case, clipped, grouped, is_null, number, total
from service.model.sql.linear import LinearTerms
from service.model.sql.steps import Steps
from service.runtime.work import checkpoint, claim_memory
from service.solver.families import GAUSSIAN

DIALECTS = sorted(each.value for each in Dialects if each.value)
# These can leave columns out of a `*`. The others get a subquery for each row, which is slower.
_WITH_EXCEPT = ("bigquery", "clickhouse", "databricks", "duckdb", "snowflake")
# These copy a step's value to its every use, unless the step has an OFFSET.
_INLINING = ("postgres", "sqlite")
_PLAIN_NAME = re.compile(r"[\w-]+(\.[\w-]+){0,2}")
# Past this the exponential leaves the floats, which PostgreSQL refuses.
_LARGEST_EXPONENT = 700
_BYTES_A_NUMBER = 8_000


def to_sql(predictor: Predictor, dialect: str, table: str) -> str:
    model = predictor.model
    _check(model, dialect, table)
    writer = _Writer(model, dialect)
    try:
        return writer.statement(writer.prediction(predictor), _table(table))
    except UnsupportedError as error:
        raise InvalidError(
            "cannot_export", f"This model cannot be written for {dialect}: {str(error)[:200]}."
        ) from None


class _Writer:
    def __init__(self, model: Model, dialect: str) -> None:
        self._model, self._dialect = model, dialect
        self._generator = Dialect.get_or_raise(dialect).generator(
            unsupported_level=ErrorLevel.RAISE
        )
        self._steps = Steps(model, dialect)

    def prediction(self, predictor: Predictor) -> Sql:
        model, encoder, names = self._model, self._model.encoder, self._model.columns.numbers
        constant = predictor.constant + model.log_factor
        terms: Iterable[Sql | None]
        if model.additive:
            terms = AdditiveTerms(model, model.additive, self._steps)
        else:
            terms = LinearTerms(model, predictor.effects, self._steps)
            constant += terms.constant
        lines = [self._line(term) for term in terms if term is not None]
        # Rows that /predict would refuse get null.
        allowed: list[Sql] = []
        for offset in encoder.offsets:
            cell = self._steps.column(names[offset.column])
            allowed.append(cell.copy() > 0 if offset.is_exposure else is_null(cell.copy()).not_())
            lines.append(self._line(exp.Ln(this=cell) if offset.is_exposure else cell))
        for each in encoder.maps:
            if each.kind == "log":
                cell = self._steps.column(names[each.column])
                allowed.append(exp.Coalesce(this=cell, expressions=[number(1)]) > 0)
        mean = self._mean(total([self._line(number(constant)), *lines]))
        return case([(reduce(exp.and_, allowed), mean)]) if allowed else mean

    def statement(self, prediction: Sql, table: exp.Table) -> str:
        steps = self._steps.in_order
        source, kept = exp.alias_(table, "t", table=True), _every_column()
        if steps and self._dialect in _WITH_EXCEPT:
            for step in steps:
                inner = exp.Select(expressions=[_every_column(), *self._named(step)])
                source = inner.from_(source, copy=False).subquery("t", copy=False)
            kept = exp.Star(except_=[exp.column(alias) for step in steps for alias in step])
        elif steps:
            prediction = self._for_each_row(prediction, steps)
        named = exp.alias_(prediction, "prediction", copy=False)
        select = exp.Select(expressions=[kept, named]).from_(source, copy=False)
        return self._generator.generate(select, copy=False) + "\n"

    def _for_each_row(self, prediction: Sql, steps: list[dict[str, Sql]]) -> Sql:
        row = None
        for step in steps:
            select = exp.Select(expressions=self._named(step))
            if row is not None:
                select = select.select(exp.Star(), copy=False).from_(row, copy=False)
            if self._dialect in _INLINING:
                select = select.offset(0, copy=False)
            row = select.subquery("inputs", copy=False)
        assert row is not None
        return exp.Select(expressions=[prediction]).from_(row, copy=False).subquery(copy=False)

    def _named(self, step: dict[str, Sql]) -> list[Sql]:
        return [self._line(exp.alias_(value, alias, copy=False)) for alias, value in step.items()]

    def _mean(self, eta: Sql) -> Sql:
        if self._model.loss is GAUSSIAN:
            return eta
        eta = clipped(eta, -_LARGEST_EXPONENT, _LARGEST_EXPONENT)
        if self._model.labels is None:
            return exp.Exp(this=eta)
        odds_against = exp.Exp(this=exp.Neg(this=eta))
        return exp.Div(
            this=number(1), expression=grouped(total([number(1), odds_against])), typed=True
        )

    def _line(self, part: Sql) -> Sql:
        """Written out at once, on a line of its own. SQLGlot's layout would give each word one."""
        checkpoint()
        return exp.Var(this="\n  " + self._generator.generate(part, copy=False))


def _every_column() -> Sql:
    return exp.column(exp.Star(), "t")


def _table(name: str) -> exp.Table:
    parts = name.split(".") if _PLAIN_NAME.fullmatch(name) else [name]
    own, *above = (exp.to_identifier(part, quoted=True) for part in reversed(parts))
    return exp.Table(this=own, **dict(zip(("db", "catalog"), above, strict=False)))


def _check(model: Model, dialect: str, table: str) -> None:
    if dialect not in DIALECTS:
        hint = (
            suggestion(dialect, DIALECTS) or " Try duckdb, postgres, sqlite, bigquery or snowflake."
        )
        raise InvalidError("invalid_option", f"There is no dialect {shown(dialect)}.{hint}")
    levels = [level for reading in model.readings.values() for level in reading.levels]
    for word in (table, *model.feature_names, *model.missing_words, *levels):
        if "\0" in word:
            raise InvalidError("cannot_export", f"SQL cannot hold the zero byte in {shown(word)}.")
    if (
        Dialect.get_or_raise(dialect).normalization_strategy
        is NormalizationStrategy.CASE_INSENSITIVE
    ):
        ((name, count),) = Counter(
            name.encode().lower() for name in model.feature_names
        ).most_common(1)
        if count > 1:
            raise InvalidError(
                "cannot_export",
                f"Two columns are called {shown(name.decode())} but for their case, which "
                f"{dialect} ignores. Rename one, and fit again.",
            )
    values = model.additive.values if model.additive else model.slopes
    size = len(np.unique(values)) + len(levels) + len(model.feature_names)
    if size > MAX_SQL_NUMBERS:
        raise TooLargeError(
            "too_many_terms",
            f"The SQL would hold {size:,} numbers, levels and columns; the limit is "
            f"{MAX_SQL_NUMBERS:,}. Use /predict, or fit a smaller model.",
        )
    claim_memory(_BYTES_A_NUMBER * size)
