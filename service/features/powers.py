"""Powers and cross terms of centred and scaled columns, which keeps them well-conditioned."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from math import prod

import msgspec
import numpy as np

from service.arrays import Floats
from service.errors import TooLargeError
from service.limits import MAX_RAW_PRODUCTS
from service.runtime.work import checkpoint, claim_memory
from service.solver.linalg.double_double import multiply, two_sum

# The number columns that are multiplied, ascending and with repeats: (0, 0, 2) is x0²·x2.
Monomial = tuple[int, ...]


class Powers(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Products of u = (x − centre)·unit, each listed after the one that it extends."""

    monomials: list[Monomial]
    centre: Floats
    unit: Floats

    def apply(self, by_column: Floats, out: Floats, rounding: Floats | None) -> None:
        """Write one row for each monomial, and what rounding took from it if that is wanted."""
        known: dict[Monomial, tuple[Floats, Floats]] = {}
        zeros = np.zeros(by_column.shape[1])
        for column in {column for monomial in self.monomials for column in monomial}:
            x, centre, unit = by_column[column], self.centre[column], self.unit[column]
            known[(column,)] = (
                ((x - centre) * unit, zeros)
                if rounding is None
                else multiply(*two_sum(x, zeros - centre), zeros + unit, zeros)
            )
        for at, monomial in enumerate(self.monomials):
            checkpoint()
            stem, last = known[monomial[:-1]], known[monomial[-1:]]
            if rounding is None:
                np.multiply(stem[0], last[0], out=out[at])
            else:
                out[at], rounding[at] = multiply(*stem, *last)
            known[monomial] = out[at], zeros if rounding is None else rounding[at]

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
