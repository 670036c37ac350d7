"""Finding a row's place in a table of constants, and the number at that place."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
from sqlglot import exp

from service.arrays import Floats
from service.model.sql.expressions import (
    Sql,
    case,
    is_null,
    number,
    piecewise,
    switch,
    text,
    whole,
)
from service.runtime.work import checkpoint


class Lookups:
    """With CASE, which every dialect has."""

    def code(self, word: Sql, codes: Mapping[str, int]) -> Sql:
        """Null for any other word."""
        return switch(word, ((text(each), whole(code)) for each, code in codes.items()))

    def piece(self, x: Sql, knots: Floats) -> Sql:
        """How many knots are at or below x. Null stays null."""
        counts = [whole(count) for count in range(len(knots))]
        return piecewise(x, knots, [*counts, case([(is_null(x.copy()).not_(), whole(len(knots)))])])

    def pick(self, table: Floats, places: Sequence[Sql]) -> Sql:
        """`places` has an index for each of the table's dimensions. None of them is null."""
        checkpoint()
        if (table == table.flat[0]).all():
            return number(table.flat[0])
        first, *others = places
        differs = (table != table[-1]).reshape(len(table), -1).any(axis=1)
        results = (
            (whole(at), self.pick(table[at], others)) for at in np.flatnonzero(differs).tolist()
        )
        return switch(first.copy(), results, self.pick(table[-1], others))


class PostgresLookups(Lookups):
    """With one operation each. On a large table PostgreSQL compiles every operation to machine
    code, and a CASE for each number would take it minutes and gigabytes."""

    def code(self, word: Sql, codes: Mapping[str, int]) -> Sql:
        written = text(json.dumps(codes, ensure_ascii=False))
        found = exp.Anonymous(this="JSONB_EXTRACT_PATH_TEXT", expressions=[written, word])
        return exp.cast(found, exp.DataType.Type.INT)

    def piece(self, x: Sql, knots: Floats) -> Sql:
        return exp.Anonymous(this="WIDTH_BUCKET", expressions=[x, _array(knots)])

    def pick(self, table: Floats, places: Sequence[Sql]) -> Sql:
        checkpoint()
        if (table == table.flat[0]).all():
            return number(table.flat[0])
        found: Sql = exp.Paren(this=_array(table))
        for place in places:
            found = exp.Bracket(this=found, expressions=[place.copy()], offset=1)
        return found


def _array(values: Floats) -> Sql:
    """Its indices start at 0."""
    bounds = "".join(f"[0:{size - 1}]" for size in values.shape)
    cells = json.dumps(values.tolist()).replace("[", "{").replace("]", "}")
    return exp.cast(text(f"{bounds}={cells}"), "DOUBLE[]")
