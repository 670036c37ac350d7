"""Building SQLGlot expressions. All text reaches SQL as a node, which SQLGlot quotes."""

from collections.abc import Iterable, Sequence

from sqlglot import exp

Sql = exp.Expr

# Long sums are bracketed in groups, because SQLite refuses an expression over 1,000 deep.
_GROUP = 50


def number(value: float) -> Sql:
    """With an exponent, or several databases would take it as a decimal of limited range."""
    digits = repr(float(value) + 0.0)
    return exp.Literal(this=digits if "e" in digits else digits + "e0", is_string=False)


def whole(value: int) -> Sql:
    return exp.Literal.number(value)


def text(value: str) -> Sql:
    return exp.Literal.string(value)


def total(terms: Iterable[Sql | None]) -> Sql:
    parts = [term for term in terms if term is not None]
    while len(parts) > _GROUP:
        parts = [grouped(total(parts[at : at + _GROUP])) for at in range(0, len(parts), _GROUP)]
    found = parts[0] if parts else number(0)
    for part in parts[1:]:
        found = exp.Add(this=found, expression=part)
    return found


def grouped(value: Sql) -> Sql:
    return exp.Paren(this=value) if isinstance(value, exp.Binary) else value


def times(left: Sql, right: Sql) -> Sql:
    return exp.Mul(
        this=left if isinstance(left, exp.Mul) else grouped(left), expression=grouped(right)
    )


def scaled(factor: float, value: Sql) -> Sql | None:
    """None for a term that adds nothing."""
    return None if factor == 0 else value if factor == 1 else times(number(factor), value)


def over(value: Sql, divisor: float) -> Sql:
    return exp.Div(this=grouped(value), expression=number(divisor), typed=True)


def less(value: Sql, amount: float) -> Sql:
    if amount == 0:
        return value
    return (exp.Sub if amount > 0 else exp.Add)(this=value, expression=number(abs(amount)))


def remainder(value: Sql, period: float) -> Sql:
    """Never negative, which SQL's own is not, and for fractions too."""
    turns = exp.Floor(this=value.copy() if period == 1 else over(value.copy(), period))
    return exp.Sub(this=value, expression=scaled(period, turns))


def clipped(value: Sql, low: float, high: float) -> Sql:
    """For a value that is not null."""
    above = exp.Greatest(this=value, expressions=[number(low)], ignore_nulls=False)
    return exp.Least(this=above, expressions=[number(high)], ignore_nulls=False)


def is_null(value: Sql) -> Sql:
    return exp.Is(this=grouped(value), expression=exp.Null())


def switch(value: Sql, results: Iterable[tuple[Sql, Sql]], otherwise: Sql | None = None) -> Sql:
    ifs = [exp.If(this=key, true=result) for key, result in results]
    return exp.Case(this=value, ifs=ifs, default=otherwise) if ifs else otherwise or exp.Null()


def case(branches: Iterable[tuple[Sql, Sql]], otherwise: Sql | None = None) -> Sql:
    ifs = [exp.If(this=condition, true=value) for condition, value in branches]
    return exp.Case(ifs=ifs, default=otherwise) if ifs else otherwise or exp.Null()


def piecewise(x: Sql, ends: Iterable[float], pieces: Sequence[Sql]) -> Sql:
    """Each piece holds below its end, and the last beyond them all."""
    below = (exp.LT(this=x.copy(), expression=number(end)) for end in ends)
    return case(zip(below, pieces[:-1], strict=True), pieces[-1])
