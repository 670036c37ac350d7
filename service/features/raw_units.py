"""From slopes on stable terms to coefficients in the caller's units."""

from fractions import Fraction

import numpy as np

from service.arrays import Floats
from service.features.encoder import Encoder
from service.runtime.work import checkpoint
from service.solver.penalty import Path
from service.solver.quadratic import Scaling
from service.solver.refinement import Refined


class RawUnits:
    """A linear map: each stable power or cross multiplies out into raw terms and a constant."""

    def __init__(self, encoder: Encoder) -> None:
        # (raw term, stable term, factor), where raw term −1 is the constant.
        self.entries: list[tuple[int, int, Fraction]] = []
        if encoder.powers is not None:
            monomials = [(column,) for column in encoder.plain.tolist()] + encoder.powers.monomials
            position = {monomial: term for term, monomial in enumerate(monomials)} | {(): -1}
            for term, parts in enumerate(encoder.powers.in_raw_units(), len(encoder.plain)):
                checkpoint()
                self.entries += [(position[raw], term, factor) for raw, factor in parts.items()]
        if encoder.crosses:
            crosses = zip(
                encoder.cross_factors.tolist(), encoder.cross_centres.tolist(), strict=True
            )
            for term, ((first, second), centres) in enumerate(crosses, encoder.cross_span.start):
                a, b = map(Fraction, centres)
                products = [(term, Fraction(1)), (first, -b), (second, -a), (-1, a * b)]
                self.entries += [(raw, term, factor) for raw, factor in products if factor]
        self._derived = {entry[1] for entry in self.entries}

    def apply(self, by_term: Floats) -> Floats:
        """Convert along the first axis, which has the terms and then the intercept."""
        if not self.entries:
            return by_term
        raw = by_term.copy()
        raw[list(self._derived)] = 0
        with np.errstate(over="ignore", invalid="ignore"):
            for target, term, factor in self.entries:
                checkpoint()
                raw[target] += _rounded(factor) * by_term[term]
        return raw

    def of_path(self, path: Path, scaling: Scaling) -> Floats:
        """Raw coefficients by term and alpha."""
        by_term = np.zeros((len(scaling.inverse_scale), len(path.coefficients)))
        by_term[path.terms] = (path.coefficients * scaling.inverse_scale[path.terms]).T
        return self.apply(by_term)[:-1] + 0.0

    def exactly(self, refined: Refined) -> Floats:
        """As `apply`, in rational arithmetic, since multiplying out can cancel most digits."""
        raw = refined.high.copy()

        def value(term: int) -> Fraction:
            return Fraction(refined.high[term]) + Fraction(refined.low[term])

        sums = {
            target: Fraction(0) if target in self._derived else value(target)
            for target in {entry[0] for entry in self.entries}
        }
        for target, term, factor in self.entries:
            checkpoint()
            sums[target] += factor * value(term)
        for target, total in sums.items():
            raw[target] = _rounded(total)
        return raw


def _rounded(number: Fraction) -> float:
    return float(number) if abs(number) < 10**308 else np.inf
