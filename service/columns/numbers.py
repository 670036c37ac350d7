"""Numbers as people write them: 1,234.5 and 1.234,5 and $12 and (3) and 7% and 10 kg."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.arrays import Floats, Ints, Mask
from service.columns import numerals
from service.columns.cells import as_mask, matches
from service.columns.numerals import COMMA, NUMERAL, POINT, WHOLE, WORD, Shapes
from service.columns.units import Affixes, affixes_of

Mark = Literal[".", ","]

# Further bits of a cell's shape: it groups its thousands with commas; it is a limit, like <0.5.
COMMA_GROUPED, LIMIT = 1024, 2048

_SPACERS = " '’\u00a0\u202f\u2009"
_PARTS = (
    rf"^(?P<head>[^\d#]*?)(?P<numeral>[.,]?\d(?:[\d.,{_SPACERS}]*\d)?(?:[eE][-+]?\d+)?)"
    r"(?P<tail>(?:[^\d#]+[23]?)?)$"
)


@dataclass
class Numbers:
    """Cells taken apart as numbers, whichever the decimal mark turns out to be."""

    # The cells as plain numerals, and the shapes that they were written in.
    plain: pa.LargeStringArray
    shapes: Shapes
    # Which cells carry each unit.
    units: dict[str, Mask] = field(default_factory=dict)

    @classmethod
    def of(cls, cells: pa.LargeStringArray) -> "Numbers":
        found = cls(cells, numerals.shapes_of(cells))
        if (words := found.shapes == WORD).any():
            found._undress(np.flatnonzero(words))
        return found

    def having(self, shape: int) -> Mask:
        return (self.shapes & shape).astype(bool)

    def values(self, mark: Mark) -> Floats:
        """NaN for what is no number. Only a cell like 1.234 depends on the mark."""
        plain = self.plain
        grouped = self.having(numerals.TWOFOLD_COMMA if mark == "." else numerals.TWOFOLD_POINT)
        if grouped.any():
            plain = pc.if_else(
                grouped, pc.replace_substring(plain, "," if mark == "." else ".", ""), plain
            )
        return np.where(self.having(NUMERAL), numerals.Numerals(plain).floats(), np.nan)

    def _undress(self, rows: Ints) -> None:
        cells = self.plain.take(rows)
        if pc.any(pc.ends_with(cells, "-")).as_py():  # Accountants write zero as "$ -".
            cells = pc.replace_substring_regex(cells, r"^([$€£¥₹])[\s\x{a0}]*-$", r"\10")
        parts = pc.extract_regex(cells, _PARTS)
        rows, (heads, digits, tails) = rows[as_mask(parts.is_valid())], parts.drop_null().flatten()
        around = _joined(heads, tails, between="#").dictionary_encode()
        kinds, codes = (
            list(map(affixes_of, around.dictionary.to_pylist())),
            around.indices.to_numpy(),
        )
        if not any(kinds):
            return
        digits, shapes = _ungrouped(digits)
        known = [kind or Affixes() for kind in kinds]
        signs, exponents = (
            pa.array([kind[at] for kind in known], pa.large_string()).take(codes) for at in (0, 1)
        )
        plain = _joined(signs, digits, exponents)
        is_number = np.array([kind is not None for kind in kinds])[codes] & (
            numerals.shapes_of(plain) != WORD
        )
        is_limit = is_number & np.array([kind.is_limit for kind in known])[codes]
        is_number &= ~is_limit
        shapes &= NUMERAL | COMMA_GROUPED | numerals.HUNDREDS
        self.shapes[rows] = np.where(is_number, shapes, WORD | LIMIT * is_limit)
        self.plain = pc.replace_with_mask(self.plain, self._mask(rows), plain)
        # More units than a handful are words after numbers, as in street addresses.
        units = list(dict.fromkeys(kind.unit for kind in known if kind.unit))
        for unit in units[:20]:
            carries = np.array([kind.unit == unit for kind in known])[codes]
            self.units[unit] = self._mask(rows[carries & is_number])
        if len(units) > 20:
            listed = {None, *units[:20]}
            self.shapes[rows[np.array([kind.unit not in listed for kind in known])[codes]]] = WORD

    def _mask(self, rows: Ints) -> Mask:
        mask = np.zeros(len(self.shapes), dtype=bool)
        mask[rows] = True
        return mask


def _ungrouped(digits: pa.LargeStringArray) -> tuple[pa.LargeStringArray, Shapes]:
    """Without the separators of thousands, Western or Indian, which also show the decimal mark."""
    shapes = numerals.shapes_of(digits)
    for separator, marks, shown_as in (
        (",", ".", POINT | COMMA_GROUPED),
        (".", ",", COMMA),
        (_SPACERS, ".,", 0),
    ):
        if not (words := shapes == WORD).any():
            break
        s = f"[{separator}]"
        whole = rf"[1-9]\d{{0,2}}(?:{s}\d{{3}})+|[1-9]\d?(?:{s}\d\d)+{s}\d{{3}}"
        if (grouped := words & matches(digits, rf"^(?:{whole})(?:[{marks}]\d*)?$")).any():
            digits = pc.if_else(grouped, pc.replace_substring_regex(digits, s, ""), digits)
            shapes[grouped] = shown_as or numerals.shapes_of(digits)[grouped] & (
                WHOLE | POINT | COMMA
            )
    return digits, shapes


def _joined(*parts: pa.Array, between: str = "") -> pa.LargeStringArray:
    return pc.binary_join_element_wise(*parts, pa.scalar(between, pa.large_string()))
