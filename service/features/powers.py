"""Powers and cross terms of centred and scaled columns, which keeps them well-conditioned."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from math import prod

import msgspec
import numpy as np

from service.arrays import Floats, Ints
from service.errors import TooLargeError
from service.limits import MAX_RAW_PRODUCTS
from service.runtime.caching import cached_property
from service.runtime.double_double import multiply, two_sum
from service.runtime.kernels import INDEXES, INT, MATRIX, OUT_MATRIX, VECTOR, kernel
from service.runtime.work import checkpoint, claim_memory

# The number columns that are multiplied, ascending and with repeats: (0, 0, 2) is x0²·x2.
Monomial = tuple[int, ...]


class Powers(msgspec.Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """Products of u = (x − centre)·unit, each listed after the one that it extends."""

    monomials: list[Monomial]
    centre: Floats
    unit: Floats

    def apply(self, numbers: Floats, first: int, out: Floats, rounding: Floats | None) -> None:
        """Write the terms from column `first`, and what rounding took if that is wanted."""
        lost = np.zeros((0, 0)) if rounding is None else rounding
        _multiply_out(numbers, self.centre, self.unit, self._factors, first, out, lost)

    @cached_property
    def _factors(self) -> Ints:
        """(monomials, 2): the two that each is the product of, among the columns and then them."""
        singles = [(column,) for column in range(len(self.centre))]
        places = {monomial: at for at, monomial in enumerate([*singles, *self.monomials])}
        pairs = [(places[each[:-1]], each[-1]) for each in self.monomials]
        return np.array(pairs, np.int64).reshape(-1, 2)

    def floors(self) -> list[float]:
        """How far the rounding of the centres can move each term."""
        moved = (1e-15 * ((self.centre != 0) + np.abs(self.centre * self.unit))).tolist()
        return [sum(moved[column] for column in monomial) for monomial in self.monomials]

    def in_raw_units(self) -> list[dict[Monomial, Fraction]]:
        """Each term multiplied out, exactly, into monomials of the columns themselves."""
        known: dict[Monomial, dict[Monomial, Fraction]] = {}
        for monomial in self.monomials:
            checkpoint()
            for length in (1, len(monomial)):
                stem = known[monomial[: length - 1]] if length > 1 else {(): Fraction(1)}
                column = monomial[length - 1]
                unit = Fraction(self.unit[column])
                offset = -Fraction(self.centre[column]) * unit
                product: dict[Monomial, Fraction] = {}
                for raw, factor in stem.items():
                    product[raw] = product.get(raw, 0) + factor * offset
                    product[*raw, column] = product.get((*raw, column), 0) + factor * unit
                known[monomial[:length]] = product
        return [known[monomial] for monomial in self.monomials]


def check_expansion(monomials: Sequence[Monomial]) -> None:
    """Refuse powers that `in_raw_units` could not multiply out, and claim its memory."""
    sizes = [prod(power + 1 for power in Counter(each).values()) for each in monomials]
    if sum(sizes) > MAX_RAW_PRODUCTS:
        raise TooLargeError(
            "too_many_terms",
            f"These powers multiply out into {sum(sizes):,} products; the limit is "
            f"{MAX_RAW_PRODUCTS:,}. Lower `degree`, or turn `interactions` off.",
        )
    # Each factor adds about 200 bits to a fraction.
    claim_memory(
        sum(size * (400 + 40 * len(each)) for size, each in zip(sizes, monomials, strict=True))
    )


def monomial_name(monomial: Monomial, columns: Sequence[str]) -> str:
    return "*".join(
        columns[column] + (f"^{power}" if power > 1 else "")
        for column, power in Counter(monomial).items()
    )


@kernel(MATRIX, VECTOR, VECTOR, INDEXES, INT, OUT_MATRIX, OUT_MATRIX)
def _multiply_out(
    numbers: Floats, centre: Floats, unit: Floats, factors: Ints, first: int, out: Floats,
    rounding: Floats,
) -> None:  # fmt: skip
    """With no `rounding` to fill, in plain floats."""
    p = len(centre)
    high, low = np.empty(p + len(factors)), np.empty(p + len(factors))
    for i in range(len(numbers)):
        if len(rounding):
            for j in range(p):
                difference, lost = two_sum(numbers[i, j], -centre[j])
                high[j], low[j] = multiply(difference, lost, unit[j], 0.0)
            for at, (a, b) in enumerate(factors):
                high[p + at], low[p + at] = multiply(high[a], low[a], high[b], low[b])
                out[i, first + at], rounding[i, first + at] = high[p + at], low[p + at]
        else:
            for j in range(p):
                high[j] = (numbers[i, j] - centre[j]) * unit[j]
            for at in range(len(factors)):
                product = high[np.uint64(factors[at, 0])] * high[np.uint64(factors[at, 1])]
                out[i, np.uint64(first + at)] = high[np.uint64(p + at)] = product
